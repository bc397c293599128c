"""A2A's methods, for a2a-sdk's dispatcher."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors as a2a
from a2a.utils import task as paging

from interrupt_bridge import errors
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.pushes import Push, TaskPushes
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.gateway.a2a import convert, hub_retries, push_configs
from interrupt_bridge.gateway.a2a.card import OPENCODE_A2A_HINTS
from interrupt_bridge.gateway.a2a.hub import HubStream, as_opening, explanation
from interrupt_bridge.gateway.a2a.large_replies import LargeReplies
from interrupt_bridge.gateway.a2a.messages import MessageRouter, Received
from interrupt_bridge.gateway.a2a.task_listing import filter_of, place_in
from interrupt_bridge.gateway.error_table import ERRORS, kind_of
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.listener import Listener
from interrupt_bridge.heavy import in_background
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_contracts.updates import TERMINAL_STATES

PAGE_SIZE = 50
PAGE_BYTES = 8 * 1024 * 1024
"""A listing's page ends early once its tasks are this large."""
QUIET_SECONDS = 300
"""A task can be forgotten without an update, so a stream this quiet checks that it still exists."""


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except errors.BridgeError as error:
        raise ERRORS[kind_of(error)].a2a_error(str(error)) from None


class Handler(RequestHandler):
    """Serves one request. With `hub`, its streams have the form of `hub.py`."""

    def __init__(
        self,
        client: Client,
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
        self.large_replies = LargeReplies()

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
            if snapshot.task.ended:
                await self._note_end_given(snapshot)
            return await self._reply(snapshot, context, _wants_history(params.configuration))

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
                    else await self._reply(await self._existing(received.task_id), context, history)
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
            return await self._reply(
                await self._existing(params.id), context, _wants_history(params)
            )

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        paging.validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else PAGE_SIZE
        paging.validate_page_size(size)
        after = place_in(params.page_token) if params.page_token else None
        with _as_a2a_errors():
            page, following, total = await self._client.tasks.page(
                filter_of(params), after, size, False
            )
            tasks, size_so_far = list[types.Task](), 0
            for place, listed in enumerate(page):
                if size_so_far > PAGE_BYTES:
                    following = page[place - 1].task.state_at, page[place - 1].task.id
                    break
                tasks.append(await self._listed(listed, params, context))
                size_so_far += tasks[-1].ByteSize()
        token = following and paging.encode_page_token(f"{following[0]} {following[1]}")
        return self.large_replies.stand_in_for(
            types.ListTasksResponse(
                tasks=tasks, next_page_token=token or "", page_size=size, total_size=total
            )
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
                snapshot = await self._client.tasks.cancel(snapshot)
            except errors.RuntimeOffline as error:
                raise a2a.TaskNotCancelableError(str(error)) from None
            if not snapshot.task.ended:
                raise a2a.InternalError("the cancel is queued but not confirmed; is a worker up?")
            await self._note_end_given(snapshot)
            return await self._reply(snapshot, context, history=True)

    async def on_create_task_push_notification_config(
        self, params: types.TaskPushNotificationConfig, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        with _as_a2a_errors():
            snapshot = await self._task_for_push(params.task_id)
            push = push_configs.checked(params, self._push_allowed)
            push.after, push.announces = snapshot.offset, True
            pushes = self._client.tasks.pushes(snapshot.stream, snapshot.task.id)
            async with pushes.room_for(push.id):
                await pushes.put(push)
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
            stored = await (await self._pushes(params.task_id)).all()
        return types.ListTaskPushNotificationConfigsResponse(
            configs=map(push_configs.shown, stored)
        )

    async def on_delete_task_push_notification_config(
        self, params: types.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _as_a2a_errors():
            await (await self._pushes(params.task_id)).delete(params.id)

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise a2a.UnsupportedOperationError("there is no extended card")

    async def _receive(self, params: types.SendMessageRequest) -> Received:
        wanted = params.configuration
        paging.validate_history_length(wanted)
        if wanted.HasField("task_push_notification_config"):
            push = push_configs.checked(wanted.task_push_notification_config, self._push_allowed)
            received = await self._receive_with(push, params)
        else:
            received = await self._router.receive(params, _nothing_to_check)
        # Another stream may have a task with this id, and it is too late to refuse for that.
        self._client = self._client.of_stream(received.stream)
        return received

    async def _receive_with(self, push: Push, params: types.SendMessageRequest) -> Received:
        """The message has no effect unless its configuration can be stored, and the reverse."""
        # From before the message, so that none of its task's updates is missed.
        before = await self._client.offsets()
        reserved: dict[tuple[str, str], TaskPushes] = {}

        async def reserve(stream: str, task_id: str) -> None:
            if (stream, task_id) not in reserved:
                pushes = self._client.tasks.pushes(stream, task_id)
                await rooms.enter_async_context(pushes.room_for(push.id))
                reserved[stream, task_id] = pushes

        async with AsyncExitStack() as rooms:
            received = await self._router.receive(params, reserve)
            await reserve(received.stream, received.task_id)  # For a message that had no effect.
            push.task_id, push.after = received.task_id, before[received.stream]
            await reserved[received.stream, received.task_id].put(push)
        return received

    async def _pushes(self, task_id: str) -> TaskPushes:
        return self._client.tasks.pushes((await self._task_for_push(task_id)).stream, task_id)

    async def _task_for_push(self, task_id: str) -> Snapshot:
        if self._push_allowed is None:
            raise a2a.PushNotificationNotSupportedError
        return await self._existing(task_id, output=False)

    async def _existing(self, task_id: str, *, output: bool = True) -> Snapshot:
        snapshot = await self._client.tasks.read(task_id, output=output)
        if snapshot is None:
            raise a2a.TaskNotFoundError
        return snapshot

    async def _task(
        self, snapshot: Snapshot, context: ServerCallContext, history: bool
    ) -> types.Task:
        opening = await self._client.tasks.first_message(snapshot) if history else None

        def converted() -> types.Task:
            task = convert.task(snapshot, opening)
            if OPENCODE_A2A_HINTS in context.requested_extensions:
                convert.hint_in_artifacts(task)
            return task

        return converted() if convert.is_small(snapshot) else await in_background(converted)

    async def _reply(
        self, snapshot: Snapshot, context: ServerCallContext, history: bool
    ) -> types.Task:
        return self.large_replies.stand_in_for(await self._task(snapshot, context, history))

    async def _listed(
        self, snapshot: Snapshot, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.Task:
        if params.include_artifacts:  # Read one by one, since the page may end before this task.
            whole = await self._client.of_stream(snapshot.stream).tasks.read(snapshot.task.id)
            snapshot = whole or snapshot
        await asyncio.sleep(0)
        # A message may hold a megabyte of files, so a listing has it only on request.
        return await self._task(snapshot, context, params.history_length > 0)

    async def _opening_for_hub(self, snapshot: Snapshot, context: ServerCallContext) -> types.Task:
        task = await self._task(replace(snapshot, output=[]), context, history=False)
        return self.large_replies.stand_in_for(as_opening(task))

    async def _note_end_given(self, snapshot: Snapshot) -> None:
        if self._hub:
            await hub_retries.note_end_given(self._client, snapshot)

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
            if hub:
                yield await self._opening_for_hub(snapshot, context)
                for update in hub.from_snapshot(snapshot):
                    if _is_last(update):
                        await self._note_end_given(snapshot)
                    yield update
                    await asyncio.sleep(0)  # The hub may get many, and others wait.
            else:
                yield await self._reply(snapshot, context, history)
            # A stream may stay open for days, and has no more use for the text.
            snapshot = replace(snapshot, asked=[], output=[])
            async with aclosing(self._entries(listener, snapshot)) as entries:
                async for entry in entries:
                    if _state(entry) in TERMINAL_STATES:
                        await self._note_end_given(snapshot)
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


async def _nothing_to_check(stream: str, task_id: str) -> None:
    pass


def _is_last(update: convert.Update) -> bool:
    return (
        isinstance(update, types.TaskStatusUpdateEvent)
        and types.TaskState.Name(update.status.state) in TERMINAL_STATES
    )


def _state(entry: convert.Json) -> str | None:
    return entry["statusUpdate"]["status"]["state"] if "statusUpdate" in entry else None


def _wants_history(params: types.GetTaskRequest | types.SendMessageConfiguration) -> bool:
    return not params.HasField("history_length") or params.history_length > 0
