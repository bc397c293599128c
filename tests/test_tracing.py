"""A prompt's trace, as a collector gets it."""

import asyncio

import pytest
from faststream.redis import RedisBroker
from faststream.redis.opentelemetry import RedisTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider

from interrupt_bridge import Agent
from interrupt_bridge.lifecycle.tasks import PAGE_SIZE
from tests.link.support import machine_token
from tests.support import events as e
from tests.support.a2a import BEARER, start_gateway
from tests.support.collector import Collector
from tests.support.ports import NOWHERE
from tests.support.waiting import eventually, until

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT, OTHER = f"00-{TRACE}-{SPAN}-01", f"00-{'1' * 32}-{'2' * 16}-01"
SECRET = "hunter2"


@pytest.fixture
def collector(rig):
    with Collector() as collector:
        rig.env |= collector.env
        yield collector


def parents(rig):
    return [
        each["statusUpdate"]["metadata"]["bridge"].get("traceparent") for each in rig.statuses()
    ]


def answer(gateway, request_id, **more):
    body = {"request_id": request_id, "reply": "reject", "message": SECRET, "answered_by": SECRET}
    return gateway.post("/api/v1/answer", json=body | more, headers=BEARER)


def test_a_traceparent_is_passed_on_without_tracing(rig):
    rig.worker()
    rig.send(e.asked("p1"), traceparent=PARENT)
    rig.send(e.asked("p2"))
    rig.send(e.replied("p1"), e.replied("p2"), traceparent=OTHER)
    rig.settle()
    assert parents(rig)[:4] == [PARENT, None, PARENT, OTHER]


def test_a_prompt_that_ends_with_its_task_stays_in_its_trace(rig):
    rig.send(e.busy())
    rig.send(*(e.asked(f"p{n}") for n in range(PAGE_SIZE + 1)), traceparent=PARENT)
    worker = rig.worker()
    rig.settle()
    worker.kill()
    rig.send(e.status_idle())
    rig.worker()
    rig.settle()
    assert parents(rig) == [None, *[PARENT] * 2 * (PAGE_SIZE + 1), None]


def test_a_wrong_traceparent_costs_only_itself(rig):
    wrong = ["", "x", b"\xff", PARENT[:-1], "ff" + PARENT[2:], PARENT.replace(TRACE, "0" * 32)]
    tidied = [f" {PARENT.upper()}\n", f"01{PARENT[2:]}-more"]
    rig.worker()
    for number, given in enumerate(wrong + tidied):
        rig.send(e.asked(f"p{number}"), traceparent=given)
    rig.settle()
    assert parents(rig) == [None] * len(wrong) + [PARENT] * len(tidied)


@pytest.mark.live
async def test_a_faststream_producers_trace_goes_on_through_the_wait(rig, collector):
    rig.worker()
    provider = TracerProvider()
    middleware = RedisTelemetryMiddleware(tracer_provider=provider)
    async with RedisBroker(rig.url, middlewares=[middleware]) as broker:
        with provider.get_tracer("producer").start_as_current_span("turn") as turn:
            await broker.publish(e.asked("p1", patterns=[SECRET]), stream=rig.stream)
    await eventually(lambda: collector.spans(f"{rig.stream} process"))
    (answered,) = rig.send(e.replied("p1"))
    (wait,) = await eventually(lambda: collector.spans("wait"))

    (process,) = collector.spans(f"{rig.stream} process")
    assert wait.trace == process.trace == f"{turn.get_span_context().trace_id:032x}"
    assert wait.parent == process.parent == parents(rig)[0].split("-")[2]
    times = [process.attributes["messaging.message.id"], answered.decode()]
    assert [wait.start_ms, wait.end_ms] == [int(entry.split("-")[0]) for entry in times]
    assert (wait.service, wait.attributes["bridge.reply"]) == ("interrupt-bridge", "once")
    assert SECRET.encode() not in b"".join(collector.bodies)


@pytest.mark.live
async def test_one_trace_leads_from_a_programs_span_to_the_delivery(rig, collector):
    rig.env["OTEL_SERVICE_NAME"] = "approvals"
    rig.worker(), rig.worker()
    gateway, token = start_gateway(rig), machine_token(rig)
    async with (
        Agent("laptop", server=gateway.url, token=token) as agent,
        agent.turn(SECRET) as turn,
    ):
        with TracerProvider().get_tracer("program").start_as_current_span("deploy") as deploy:
            asking = asyncio.create_task(turn.permission(SECRET, SECRET, {SECRET: SECRET}))
        (asked,) = await eventually(lambda: rig.interrupts("asked"))
        assert (await asyncio.to_thread(answer, gateway, asked["request_id"])).is_success
        assert (await asking).message == SECRET
    await eventually(lambda: len(collector.spans()) >= 5)
    for process in rig.processes:
        process.stop()

    spans = collector.spans()
    names = {span.id: span.name.removeprefix(f"{rig.stream} ") for span in spans}
    names[f"{deploy.get_span_context().span_id:016x}"] = "deploy"
    assert sorted((names[span.parent], names[span.id]) for span in spans) == [
        ("answer", "deliver"),
        ("deploy", "publish"),
        ("publish", "answer"),
        ("publish", "process"),
        ("publish", "wait"),
    ]
    assert {(span.trace, span.service, span.failed) for span in spans} == {
        (f"{deploy.get_span_context().trace_id:032x}", "approvals", False)
    }
    assert {span.attributes["bridge.request_id"] for span in spans} == {asked["request_id"]}
    assert SECRET.encode() not in b"".join(collector.bodies)


@pytest.mark.live
def test_an_answer_that_fails_is_an_error_that_quotes_nothing(rig, collector):
    rig.worker()
    gateway = start_gateway(rig)
    rig.send(e.question("q1"), traceparent=PARENT)
    rig.settle()
    assert answer(gateway, "q1").json()["error"] == "RuntimeOffline"
    (span,) = until(lambda: collector.spans("answer"))
    assert (span.parent, span.failed, span.attributes["error.type"]) == (
        SPAN,
        True,
        "RuntimeOffline",
    )
    assert SECRET.encode() not in b"".join(collector.bodies)


@pytest.mark.live
@pytest.mark.parametrize(
    ("variables", "parent", "spans"),
    [
        ({"OTEL_BSP_SCHEDULE_DELAY": "60000"}, PARENT, 1),
        ({}, PARENT[:-1] + "0", 0),
        ({"OTEL_SDK_DISABLED": "true"}, PARENT, 0),
        ({"OTEL_TRACES_EXPORTER": "none"}, PARENT, 0),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"}, PARENT, 0),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "0"}, PARENT, 0),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{NOWHERE}"}, PARENT, 0),
    ],
)
def test_the_standard_variables_decide_and_stop_nothing(rig, collector, variables, parent, spans):
    worker = rig.worker(env=variables)
    rig.send(e.asked("p1"), traceparent=parent)
    until(lambda: worker.metric("bridge_updates_total"))
    assert worker.stop() == 0
    assert (parents(rig), len(collector.spans())) == ([parent], spans)
    assert bool(worker.logged("no traces are sent")) == bool(
        {"pigeon", "0"} & {*variables.values()}
    )
