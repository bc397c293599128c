"""After the documented restore, nothing works that was ended since the backup."""

import re
import shutil
import subprocess

import pytest

from tests.gateway.test_bad_requests import hook  # noqa: F401
from tests.gateway.test_tokens import add, call
from tests.support import events as e
from tests.support.a2a import BEARER, sign_in, start_gateway
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig
from tests.support.waiting import until


def works(gateway, headers):
    return gateway.get("/api/v1/me", headers=headers).status_code == 200


def test_no_token_sign_in_or_push_configuration_outlives_a_restore(start_redis, tmp_path, hook):  # noqa: F811
    (folder := tmp_path / "restored").mkdir()
    flags = "--push-allow", hook, "--stream", "a", "--stream", "b"
    with Rig((server := start_redis("repl-diskless-sync-delay 0")).url, stream="a") as rig:
        rig.start("worker")
        gateway, ada, bob = (
            start_gateway(rig, *flags),
            add(rig, "ada"),
            add(rig, "bob", "--stream", "b"),
        )
        callers = [ada, bob, sign_in(gateway, ada["Authorization"]), sign_in(gateway)]
        rig.send(e.asked("p"), task_id="t")
        rig.settle()
        for name, headers in (("adas", ada), ("masters", BEARER)):
            config = {"taskId": "t", "id": name, "url": hook}
            assert (
                "result"
                in call(gateway, headers, "CreateTaskPushNotificationConfig", config).json()
            )
        assert all(works(gateway, each) for each in callers)
        backup = ["redis-cli", "-u", server.url, "--rdb", folder / "appendonly.aof"]
        subprocess.run(backup, check=True, capture_output=True)

    restored = RedisServer(folder, "appendonly yes")
    try:
        with Rig(restored.url, stream="a") as rig:
            assert rig.run("tokens", "reset").stdout.endswith("on a, b.\n")
            gateway = start_gateway(rig, *flags)
            assert not any(works(gateway, each) for each in callers)
            listed = call(gateway, BEARER, "ListTaskPushNotificationConfigs", {"taskId": "t"})
            assert (listed.json()["result"], rig.redis.scard(rig.key("pushes"))) == ({}, 0)
            assert "result" in call(gateway, add(rig, "ada"), "GetTask", {"id": "t"}).json()
    finally:
        restored.kill()


@pytest.mark.live
def test_up_ends_them_when_it_is_told_that_it_was_restored(rig, tmp_path):
    def start(rig, *flags):
        up = rig.start("up", "--gateway-port", 0, *flags).wait_ready()
        up.url, token = until(
            lambda: re.search(r"Inbox +(\S+)/inbox#token=(\S+)", up.stdout)
        ).groups()
        return up, {"Authorization": f"Bearer {token}"}

    rig.env = {"BRIDGE_STATE_DIR": tmp_path / "live"}
    up, own = start(rig)
    callers = [own, ada := add(rig, "ada"), sign_in(up, ada["Authorization"])]
    assert all(works(up, each) for each in callers)
    up.stop()
    rig.env = {"BRIDGE_STATE_DIR": shutil.copytree(tmp_path / "live", tmp_path / "restored")}
    up, new = start(rig, "--restored")
    assert not any(works(up, each) for each in callers)
    assert all(works(up, each) for each in (new, add(rig, "ada")))
