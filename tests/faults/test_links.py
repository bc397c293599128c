"""Links that are slow, lose a reply, or lead to another server after a failover."""

import pytest

from interrupt_bridge import Client
from interrupt_bridge.errors import SettingError
from interrupt_bridge.store import bounded, slow_links
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.scripts import Script
from interrupt_bridge.store.stream import Store
from tests.support import events as e
from tests.support.proxy import Proxy
from tests.support.rig import Rig
from tests.support.waiting import take, until

SUBSCRIBER = "+subscribe", "+xread", "+xinfo|stream", "+hget", "+hmget", "+zrangebyscore"
DIFF = {"diff": "+x\n" * 20_000}


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
async def connection(proxy):
    connection = Connection(f"redis://127.0.0.1:{proxy.port}")
    await connection.open()
    yield connection
    await connection.close()


@pytest.mark.live
async def test_a_transfer_that_outlasts_the_timeout_goes_on_while_it_moves(
    server, proxy, connection, monkeypatch
):
    monkeypatch.setattr(slow_links, "SILENCE_SECONDS", 1)
    proxy.bytes_a_second = 1_000_000
    await connection.call("SET", "large", value := b"x" * 1_500_000)
    assert await connection.call("GET", "large") == value
    calls = server.client.info("commandstats")
    assert calls["cmdstat_set"]["calls"] == calls["cmdstat_get"]["calls"] == 1


@pytest.mark.live
@pytest.mark.parametrize("rights", [["+@all"], SUBSCRIBER], ids=["scripts", "subscriber"])
async def test_many_large_prompts_come_in_bounded_replies(server, proxy, rights):
    server.client.execute_command("ACL SETUSER", "u", "on", ">p", "~*", *rights)
    names = [f"p{number}" for number in range(60)]
    with Rig(server.url) as rig:
        rig.worker()
        rig.send(*(e.asked(name, permission="edit", metadata=DIFF) for name in names))
        rig.settle()
        async with Client(f"redis://u:p@127.0.0.1:{proxy.port}", streams=rig.stream) as client:
            waiting = [update async for update in client.pending()]
            logged = await take(client.subscribe("0"), len(names))
    assert [update.interrupt.request_id for update in waiting] == names
    assert logged == waiting
    assert bounded.PAGE_BYTES / 2 < proxy.largest_reply < 1.2 * bounded.PAGE_BYTES


@pytest.mark.live
def test_the_largest_entry_crosses_a_link_of_ten_megabits(server, proxy):
    proxy.bytes_a_second = 1_250_000
    slow = {"BRIDGE_REDIS_URL": f"redis://127.0.0.1:{proxy.port}"}
    with Rig(server.url) as rig:
        rig.worker(env=slow)
        rig.send(e.busy(), e.delta("part", "x" * 7_000_000), e.asked("p1"))
        rig.settle(120)
        assert "p1" in rig.run("pending", env=slow).stdout


async def test_a_task_is_taken_though_the_reply_is_lost(server, proxy, connection):
    store, lost = Store(connection, "s"), []
    server.client.script_load(Script("take").source)
    server.client.zadd(store.keys.submitted, {"t1": 1})
    proxy.lose_reply_to = lambda sent: b"t1" in sent and not lost and not lost.append(sent)
    assert await store.submissions.take("t1", [{"event": "{}"}])
    assert (len(lost), server.client.xlen("s")) == (1, 1)
    assert not await store.submissions.take("t1", [{"event": "{}"}])


def test_an_address_that_moves_to_a_new_primary_is_followed(server, proxy, start_redis):
    successor = start_redis()
    with Rig(successor.url) as rig:
        worker = rig.worker(env={"BRIDGE_REDIS_URL": f"redis://127.0.0.1:{proxy.port}"})
        server.client.replicaof("127.0.0.1", successor.port)
        until(lambda: "at the primary" in worker.get("/readyz").text)
        proxy.upstream = successor.port
        rig.send(e.asked("p1"))
        rig.settle()
        assert rig.briefs() == ["input-required asked p1"]


@pytest.mark.parametrize("missing", [["HELLO"], ["HELLO", "INFO"]], ids="-".join)
def test_a_server_without_hello_will_do(start_redis, missing):
    server = start_redis(*(f'rename-command {name} ""' for name in missing))
    with Rig(server.url) as rig:
        rig.worker()
        rig.send(e.asked("p1"))
        rig.settle()
        assert rig.briefs() == ["input-required asked p1"]


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("redis://localhost/abc", "must be a number"),
        ("redis://localhost/1/2", "must be a number"),
        ("redis://localhost?db=-1", "must be a number"),
        ("redis://localhost/1?db=2", "different databases"),
        ("redis+sentinel://localhost/main/x", "must be a number"),
        ("redis://localhost?ssl_cert_reqs=none", "'ssl_cert_reqs' needs rediss"),
        ("rediss://localhost?ssl_verify=no", "'ssl_verify' is not supported"),
        ("redis://localhost?sentinel_password=x", "'sentinel_password' needs"),
    ],
)
def test_a_part_of_the_url_that_would_be_ignored_is_refused(url, named):
    with pytest.raises(SettingError, match=named):
        Connection(url)


async def test_a_sentinel_url_takes_its_options(start_redis):
    master = start_redis("user app on >secret ~* +@all")
    sentinel = start_redis(f"sentinel monitor main 127.0.0.1 {master.port} 1", sentinel=True)
    options = "db=3&username=app&password=secret&client_name=ours"
    connection = Connection(f"redis+sentinel://127.0.0.1:{sentinel.port}/main?{options}")
    await connection.open()
    await connection.call("SET", "key", "value")
    ours = [(c["db"], c["user"]) for c in master.client.client_list() if c["name"] == "ours"]
    await connection.close()
    assert ours == [("3", "app")]

    secure = Connection("rediss+sentinel://127.0.0.1/main?ssl_check_hostname=false")
    assert secure.redis.connection_pool.make_connection().ssl_context.check_hostname is False
