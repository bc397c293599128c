import json
import signal
import time
from itertools import groupby

import pytest
from standardwebhooks import Webhook

from interrupt_bridge.notify import thinning
from interrupt_bridge.notify.failures import SendFailure, refusal
from interrupt_bridge.notify.follower import Logged
from interrupt_contracts.updates import LogEntry
from tests.notify.conftest import targets
from tests.notify.receiver import HANG, SECRET
from tests.support import events as e
from tests.support.rig import brief
from tests.support.tiers import short_and_full
from tests.support.waiting import until
from tests.support.workload import workload


def start(rig, *receivers, flags=(), **env):
    urls = "\r\n".join(f"{each.url}/hooks?key=hunter2" for each in receivers)
    env |= {"BRIDGE_WEBHOOK_URL": urls, "BRIDGE_WEBHOOK_SECRET": SECRET}
    notifier = rig.start("notify", *flags, env=env).wait_ready()
    until(
        lambda: sum(b'"cursor"' in v for v in rig.redis.hvals(rig.key("cursors"))) >= len(receivers)
    )
    return notifier


def test_a_new_target_gets_what_waits_and_then_each_status_update_signed(rig, receiver):
    rig.worker()
    rig.send(e.asked("old"), e.replied("old"), e.asked("waits"))
    rig.send(e.asked("other"), runtime="other")
    rig.settle()
    start(rig, receiver, flags=["--notify-runtime", "def*"])
    receiver.wait()
    rig.send(e.replied("other"), runtime="other")
    rig.send(e.part("p", "text", "m", text="Output"), e.replied("waits"), e.idle())
    receiver.wait(3)
    verified = [Webhook(SECRET).verify(each.body, each.headers) for each in receiver.taken]
    assert verified == [rig.statuses()[n] for n in (2, 5, 6)]
    hints = verified[0]["statusUpdate"]["metadata"]["shared"]["stream"]
    assert receiver.taken[0].headers["webhook-id"] == hints["event_id"]


@pytest.mark.live
def test_a_receiver_that_fails_hangs_and_recovers_delays_no_other(rig, new_receiver):
    rig.worker()
    shaky, dead, sound = (new_receiver() for _ in range(3))
    shaky.failures = [(500, {}), (307, {"Location": sound.url}), HANG, (429, {"Retry-After": "2"})]
    dead.down = HANG
    notifier = start(rig, shaky, dead, sound, BRIDGE_TEST_SEND_SECONDS=2)
    rig.send(e.asked("p1"), e.replied("p1"), e.idle())
    shaky.wait(3)
    assert [each.json for each in shaky.taken] == [each.json for each in sound.taken] == rig.log()
    assert sound.taken[-1].at < shaky.taken[0].at
    assert shaky.attempts[4].at - shaky.attempts[3].at >= 2
    until(
        lambda: (
            sorted((t["lag"], t["problem"] or "") for t in targets(rig))
            == [(0, ""), (0, ""), (3, "no answer within 2 s")]
        )
    )
    assert notifier.metric("bridge_notify_failures_total") >= 5
    assert notifier.metric("bridge_notify_lag") == 3
    assert notifier.ready()
    seen = notifier.stderr + rig.run("status").stdout + notifier.get("/metrics").text
    seen += str(rig.redis.hgetall(rig.key("cursors")))
    assert not any(secret in seen for secret in ("hunter2", shaky.address, SECRET))


@pytest.mark.live
@pytest.mark.parametrize("events", short_and_full(150, 800))
def test_a_kill_under_load_loses_nothing_and_repeats_at_most_one(rig, receiver, events):
    rig.worker()
    rig.env["BRIDGE_TEST_LEASE_SECONDS"] = 2
    first = start(rig, receiver)
    start(rig, receiver)
    rig.add(workload(1, events))
    receiver.wait(events // 8)
    first.kill()
    rig.settle()
    logged = rig.statuses()
    until(lambda: receiver.taken[-1].json == logged[-1], timeout=90)
    got = [each.json for each in receiver.taken]
    assert [update for update, _ in groupby(got)] == logged
    assert len(got) <= len(logged) + 1


def test_after_a_gap_it_says_so_and_announces_what_still_waits(rig, receiver):
    rig.worker()
    notifier = start(rig, receiver)
    rig.send(e.busy())
    receiver.wait()
    notifier.stop()
    rig.send(e.asked("gone"), e.replied("gone"), e.asked("waits"), e.retry())
    rig.settle()
    rig.redis.xtrim(rig.key("updates"), 1, approximate=False)
    notifier = start(rig, receiver)
    assert brief(receiver.wait(2).json) == "input-required asked waits"
    assert notifier.logged("updates were missed")
    assert targets(rig)[0]["gaps"] == 1


def test_an_update_that_is_too_large_arrives_thin_and_blocks_nothing(rig, receiver):
    rig.worker()
    receiver.judge = lambda request: (413, {}) if len(request.body) > 100_000 else None
    start(rig, receiver)
    written = {"content": "x" * 72_000}
    write = e.asked("p1", permission="edit", metadata=written | {"diff": "+x\n" * 20_000})
    rig.send(write, e.replied("p1"), e.idle())
    receiver.wait(3)
    thin, *rest = [Webhook(SECRET).verify(each.body, each.headers) for each in receiver.taken]
    assert rest == rig.log()[1:]
    update = LogEntry.model_validate(thin).status_update
    assert (update.metadata.bridge.thin, update.interrupt.request_id) == (True, "p1")
    assert (update.interrupt.details.input, update.interrupt.details.diff) == (None, None)
    ids = [each.headers["webhook-id"] for each in receiver.attempts]
    assert (len(ids), ids[0]) == (4, ids[1])


def test_an_update_that_is_refused_in_both_forms_is_counted_and_left(rig, receiver):
    rig.worker()
    receiver.judge = lambda request: (422, {}) if b"poison" in request.body else None
    notifier = start(rig, receiver)
    rig.send(e.asked("poison"), e.asked("sound"))
    assert brief(receiver.wait().json) == "input-required asked sound"
    assert len(receiver.attempts) == 3
    until(lambda: targets(rig)[0]["given_up"] == 1)
    assert notifier.logged("not tried again")[0]["cause"] == "HTTP 422"


async def test_a_refusal_that_may_be_about_the_body_gets_the_thin_form_only_in_time(
    rig, monkeypatch
):
    async def behind_a_firewall(body):
        posted.append(body)
        if b"/etc/passwd" in body:
            raise refusal(403, "")
        return True

    rig.worker()
    rig.send(e.asked("p1", patterns=["cat /etc/passwd"]))
    rig.settle()
    posted, whole = [], json.dumps(rig.log()[0]).encode()
    send = thinning.WholeOrThin(behind_a_firewall, whole, Logged.parse(whole))
    with pytest.raises(SendFailure) as failure:
        await send()
    assert (failure.value.final, posted) == (False, [whole])
    monkeypatch.setattr(thinning, "PATIENCE_SECONDS", 0)
    assert await send()
    assert json.loads(posted[-1])["statusUpdate"]["metadata"]["bridge"]["thin"] is True


def test_a_receiver_that_is_gone_gets_nothing_until_a_restart(rig, new_receiver):
    rig.worker()
    gone, sound = new_receiver(), new_receiver()
    gone.down = 410, {}
    notifier = start(rig, gone, sound)
    rig.send(e.asked("p1"), e.replied("p1"), e.idle())
    sound.wait(3)
    until(lambda: any("HTTP 410" in (each["problem"] or "") for each in targets(rig)))
    assert (len(gone.attempts), notifier.ready()) == (1, True)
    notifier.stop()
    gone.down = None
    start(rig, gone, sound)
    gone.wait(3)
    assert [each.json for each in gone.taken] == rig.log()


def test_a_stop_waits_a_moment_for_the_reply_and_so_repeats_nothing(rig, receiver):
    def stop_the_sender(request):
        receiver.judge = lambda request: None
        notifier.send(signal.SIGTERM)
        time.sleep(0.1)  # The reply comes once the stop has begun.

    rig.worker()
    notifier = start(rig, receiver)
    receiver.judge = stop_the_sender
    rig.send(e.asked("p1"))
    assert notifier.process.wait(30) == 0
    start(rig, receiver)
    rig.send(e.replied("p1"))
    receiver.wait(2)
    assert [each.json for each in receiver.taken] == rig.log()


@pytest.mark.parametrize(
    "flags",
    [
        ["--webhook-url", "ftp://hunter2", "--webhook-secret", SECRET],
        ["--webhook-url", "http://127.0.0.1:9/hunter2"],
        ["--webhook-url", "http://127.0.0.1:9", "--webhook-secret", "hunter2!"],
        ["--webhook-url", "http://127.0.0.1:9", "--webhook-secret", "test"],
        ["--webhook-url", "http://127.0.0.1:9", "--webhook-secret", SECRET[:-1]],
        ["--notify-url", "nosuch://hunter2"],
        ["--notify-url", "hunter2"],
        ["--notify-url", "ntfy://hunter2@127.0.0.1:9/?mode=private"],
        ["--notify-url", "ntfy://127.0.0.1:9/hunter2", "--notify-on", "done"],
        [],
    ],
)
def test_a_bad_target_is_refused_at_start_in_one_line(rig, flags):
    done = rig.run("notify", "--http-port", 0, *flags)
    assert (done.returncode, done.stderr.count("\n"), "hunter2" in done.stderr) == (2, 1, False)
