import json
from itertools import groupby

import pytest
from standardwebhooks import Webhook

from tests.notify.receiver import HANG, SECRET
from tests.support import events as e
from tests.support.rig import brief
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


def targets(rig):
    return list(json.loads(rig.run("status", "--json").stdout)["targets"].values())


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


def test_a_kill_under_load_loses_nothing_and_repeats_at_most_one(rig, receiver):
    rig.worker()
    rig.env["BRIDGE_TEST_LEASE_SECONDS"] = 2
    first = start(rig, receiver)
    start(rig, receiver)
    rig.add(workload(1, 800))
    receiver.wait(100)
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


@pytest.mark.parametrize(
    "flags",
    [
        ["--webhook-url", "ftp://hunter2", "--webhook-secret", SECRET],
        ["--webhook-url", "http://127.0.0.1:9/hunter2"],
        ["--webhook-url", "http://127.0.0.1:9", "--webhook-secret", "hunter2!"],
        ["--notify-url", "nosuch://hunter2"],
        ["--notify-url", "hunter2"],
        [],
    ],
)
def test_a_bad_target_is_refused_at_start_in_one_line(rig, flags):
    done = rig.run("notify", "--http-port", 0, *flags)
    assert (done.returncode, done.stderr.count("\n"), "hunter2" in done.stderr) == (2, 1, False)
