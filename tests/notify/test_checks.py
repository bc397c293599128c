from interrupt_bridge import settings
from interrupt_bridge.notify.apprise_service import AppriseService
from interrupt_bridge.notify.checks import check_targets, recorded_failures, send_tests
from interrupt_bridge.settings import services
from interrupt_bridge.store.connection import Connection
from tests.notify.receiver import SECRET
from tests.support import events as e
from tests.support.ports import free_port
from tests.support.waiting import eventually


def options(**given):
    return settings.load(services.NotifyOptions, webhook_secret=SECRET, **given)


async def test_a_check_finds_a_dead_server_and_sends_nothing(receiver):
    hosts = receiver.address, f"127.0.0.1:{free_port()}"
    findings = await check_targets(
        options(
            webhook_url=[f"http://{host}/hunter2" for host in hosts],
            notify_url=[f"ntfy://{host}/hunter2" for host in hosts],
        )
    )
    assert [(each.ok, bool(each.remedy)) for each in findings] == [(True, False), (False, True)] * 2
    assert (receiver.attempts, "hunter2" in str(findings)) == ([], False)
    (bad,) = await check_targets(options(notify_url=["nosuch://hunter2"]))
    assert (bad.ok, "number 1" in bad.text, "hunter2" in str(bad)) == (False, True, False)


def test_a_token_or_topic_is_never_taken_for_a_host(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    assert AppriseService("ntfy://hunter2", 1).address == "https://ntfy.sh"
    assert AppriseService("tgram://123456:hunter2/12", 1).address is None


async def test_a_test_message_gives_each_refusal_its_remedy(new_receiver):
    sound, closed = new_receiver(), new_receiver()
    closed.down = 403, {}
    urls = [f"ntfy://{each.address}/topic" for each in (sound, closed)]
    hook, taken, refused = await send_tests(options(notify_url=urls, webhook_url=[sound.url]))
    assert (hook.ok, taken.ok, len(sound.taken)) == (True, True, 2)
    assert (refused.ok, refused.text.endswith("HTTP 403")) == (False, True)
    assert "token" in refused.remedy


def test_the_command_says_what_happened_to_a_test_message(rig, receiver):
    working, dead = f"ntfy://{receiver.address}/topic", f"ntfy://127.0.0.1:{free_port()}/topic"
    done = rig.run("notify", "--test", "--notify-url", working, "--notify-url", dead)
    assert done.returncode == 1
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["sent", "failed:"]
    assert len(receiver.taken) == 1


async def test_a_running_notifiers_failure_and_its_absence_are_found(rig, receiver, start):
    receiver.down = 404, {}
    notifier = start("--notify-after", 0)
    async with Connection(rig.url) as connection:
        assert await recorded_failures(connection, [rig.stream]) == []
        rig.send(e.asked("p1"))
        (found,) = await eventually(lambda: recorded_failures(connection, [rig.stream]))
        assert (found.ok, "HTTP 404" in found.text, "topic" in found.remedy) == (False, True, True)
        notifier.stop()
        (found,) = await recorded_failures(connection, [rig.stream])
        assert "no notifier runs" in found.text
