"""A2A's methods, for a2a-sdk's dispatcher."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors as a2a
from a2a.utils import task as paging

from interrupt_bridge import errors
from interrupt_bridge.client.grants import Forbidden
from interrupt_bridge.client.pushes import TaskPushes
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.client.tasks import ListPosition, TaskClient
from interrupt_bridge.gateway.a2a import convert, push_configs
from interrupt_bridge.gateway.a2a.card import OPENCODE_A2A_HINTS
from interrupt_bridge.gateway.a2a.hub import HubStream, explanation
from interrupt_bridge.gateway.a2a.messages import MessageRouter, Received
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.listener import Listener
from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import Task
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_contracts.updates import TERMINAL_STATES

PAGE_SIZE = 50
QUIET_SECONDS = 300
"""A task can be forgotten without an update, so a stream this quiet checks that it still exists."""


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except Forbidden as error:
        raise a2a.UnsupportedOperationError(str(error)) from None
    except (errors.RuntimeOffline, errors.AnswerUnconfirmed) as error:
        raise a2a.InternalError(str(error)) from None
    except (errors.AnswerError, errors.AmbiguousId, errors.SettingError) as error:
        raise a2a.InvalidParamsError(str(error)) from None
    except errors.BridgeError as error:
        raise a2a.InternalError(str(error)) from None


class Handler(RequestHandler):
    """Serves one request. With `hub`, its streams have the form of `hub.py`."""

    def __init__(
        self,
        client: TaskClient,
        fanout: Fanout,
        router: MessageRouter,
        push_allowed: AllowedUrls | None,
        *,
        hub: bool,
    ) -> None:
        self._client = client
        self._fanout = fanout
        self._router = router
        self._push_allowed = push_allowed
        self._hub = hub

    @validate_request_params
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            received = await self._receive(params)
            if params.configuration.return_immediately or received.unclear:
                snapshot = await self._existing(received.task_id)
            else:
                snapshot = await self._settled(received.task_id)
            return await self._task(snapshot, context, _wants_history(params.configuration))

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            received = await self._receive(params)
            history = _wants_history(params.configuration)
            if unclear := received.unclear:
                yield (
                    explanation(unclear)
                    if self._hub
                    else await self._task(await self._existing(received.task_id), context, history)
                )
                return
            async with aclosing(self._follow(received.task_id, context, history)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            if (await self._existing(params.id, output=False)).task.ended:
                raise a2a.UnsupportedOperationError("the task has ended: use GetTask")
            async with aclosing(self._follow(params.id, context, history=True)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        paging.validate_history_length(params)
        with _as_a2a_errors():
            return await self._task(
                await self._existing(params.id), context, _wants_history(params)
            )

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        paging.validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else PAGE_SIZE
        paging.validate_page_size(size)
        after = _place(params.page_token) if params.page_token else None
        with _as_a2a_errors():
            page, following, total = await self._client.tasks(
                _filter(params), after, size, params.include_artifacts
            )
            # A message may hold a megabyte of files, so a listing has it only on request.
            tasks = [await self._task(each, context, params.history_length > 0) for each in page]
        token = following and paging.encode_page_token(f"{following[0]} {following[1]}")
        return types.ListTasksResponse(
            tasks=tasks,
            next_page_token=token or "",
            page_size=size,
            total_size=total,
        )

    @validate_request_params
    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            snapshot = await self._existing(params.id, output=False)
            if snapshot.task.ended:
                raise a2a.TaskNotCancelableError("the task has ended")
            try:
                snapshot = await self._client.cancel(snapshot)
            except errors.RuntimeOffline as error:
                raise a2a.TaskNotCancelableError(str(error)) from None
            if not snapshot.task.ended:
                raise a2a.InternalError("the cancel is queued but not confirmed; is a worker up?")
            return await self._task(snapshot, context, history=True)

    async def on_create_task_push_notification_config(
        self, params: types.TaskPushNotificationConfig, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        with _as_a2a_errors():
            pushes = await self._pushes(params.task_id)
            await pushes.put(push := push_configs.checked(params, self._push_allowed))
        return push_configs.shown(push)

    async def on_get_task_push_notification_config(
        self, params: types.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        with _as_a2a_errors():
            for push in await (await self._pushes(params.task_id)).all():
                if push.id == params.id:
                    return push_configs.shown(push)
        raise a2a.TaskNotFoundError("the task has no such push configuration")

    async def on_list_task_push_notification_configs(
        self, params: types.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> types.ListTaskPushNotificationConfigsResponse:
        with _as_a2a_errors():
            found = await (await self._pushes(params.task_id)).all()
        return types.ListTaskPushNotificationConfigsResponse(configs=map(push_configs.shown, found))

    async def on_delete_task_push_notification_config(
        self, params: types.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _as_a2a_errors():
            await (await self._pushes(params.task_id)).delete(params.id)

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise a2a.UnsupportedOperationError("there is no extended card")

    async def _receive(self, params: types.SendMessageRequest) -> Received:
        configuration = params.configuration
        paging.validate_history_length(configuration)
        if not configuration.HasField("task_push_notification_config"):
            return await self._router.receive(params)
        push = push_configs.checked(configuration.task_push_notification_config, self._push_allowed)
        # From before the message, so that none of its task's updates is missed.
        before = await self._client.offsets()
        received = await self._router.receive(params)
        snapshot = await self._existing(received.task_id, output=False)
        push.task_id, push.after = received.task_id, before[snapshot.stream]
        await self._client.pushes(snapshot).put(push)
        return received

    async def _pushes(self, task_id: str) -> TaskPushes:
        if self._push_allowed is None:
            raise a2a.PushNotificationNotSupportedError
        return self._client.pushes(await self._existing(task_id, output=False))

    async def _existing(self, task_id: str, *, output: bool = True) -> Snapshot:
        snapshot = await self._client.task(task_id, output=output)
        if snapshot is None:
            raise a2a.TaskNotFoundError
        return snapshot

    async def _task(
        self, snapshot: Snapshot, context: ServerCallContext, history: bool
    ) -> types.Task:
        task = convert.task(
            snapshot, await self._client.first_message(snapshot) if history else None
        )
        if OPENCODE_A2A_HINTS in context.requested_extensions:
            convert.hint_in_artifacts(task)
        return task

    async def _settled(self, task_id: str) -> Snapshot:
        """The task once it has ended, or waits for a person."""
        async with self._fanout.listen(task_id) as listener:
            # Someone else may answer a prompt between its update and the next look at the task.
            while not ((snapshot := await self._existing(task_id)).task.ended or snapshot.asked):
                async with aclosing(self._entries(listener, snapshot)) as entries:
                    async for entry in entries:
                        if _state(entry) == convert.WAITING:
                            break
        return snapshot

    async def _follow(
        self, task_id: str, context: ServerCallContext, history: bool
    ) -> AsyncGenerator[Event]:
        """A snapshot, then each later update once, until the task ends."""
        hub = HubStream() if self._hub else None
        async with self._fanout.listen(task_id) as listener:
            snapshot = await self._existing(task_id)
            for event in (
                hub.from_snapshot(snapshot)
                if hub
                else [await self._task(snapshot, context, history)]
            ):
                yield event
                await asyncio.sleep(0)  # The hub may get many, and others wait.
            # A stream may stay open for days, and has no more use for the text.
            snapshot = replace(snapshot, asked=[], output=[])
            async with aclosing(self._entries(listener, snapshot)) as entries:
                async for entry in entries:
                    for event in hub.updates(entry) if hub else [convert.update(entry)]:
                        if OPENCODE_A2A_HINTS in context.requested_extensions:
                            convert.hint_in_artifacts(event)
                        yield event

    async def _entries(
        self, listener: Listener, snapshot: Snapshot
    ) -> AsyncGenerator[convert.Json]:
        """The log's entries for a task, from after a snapshot to the task's end."""
        ended = snapshot.task.ended
        while not ended:
            try:
                async with asyncio.timeout(QUIET_SECONDS):
                    entry = await listener.next_after(snapshot)
            except TimeoutError:
                await self._existing(snapshot.task.id, output=False)
                continue
            ended = _state(entry) in TERMINAL_STATES
            yield entry


def _state(entry: convert.Json) -> str | None:
    return entry["statusUpdate"]["status"]["state"] if "statusUpdate" in entry else None


def _wants_history(params: types.GetTaskRequest | types.SendMessageConfiguration) -> bool:
    return not params.HasField("history_length") or params.history_length > 0


def _filter(params: types.ListTasksRequest) -> Callable[[Task], bool] | None:
    state = types.TaskState.Name(params.status) if params.status else None
    since = params.status_timestamp_after.ToMilliseconds()
    if not (params.context_id or state or since):
        return None
    return lambda task: (
        params.context_id in ("", task.context)
        and state in (None, wire.STATES[task.state])
        and task.state_at >= since
    )


def _place(token: str) -> ListPosition:
    at, _, task_id = paging.decode_page_token(token).partition(" ")
    if not (at.isascii() and at.isdigit() and len(at) < 20 and task_id):
        raise a2a.InvalidParamsError("pageToken is not one of this agent's")
    return int(at), task_id
