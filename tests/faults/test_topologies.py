from contextlib import ExitStack, suppress

import pytest
import redis
from redis.cluster import key_slot

from interrupt_bridge import Client
from tests.faults.common import chunks, verify
from tests.support.ports import free_port
from tests.support.rig import Rig
from tests.support.tiers import short_and_full
from tests.support.waiting import take, until
from tests.support.workload import workload

SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]


@pytest.fixture
def cluster(start_redis):
    ports = [free_port() for _ in SLOTS]
    nodes = [start_redis("cluster-enabled yes", f"cluster-port {port}") for port in ports]
    for epoch, (node, slots) in enumerate(zip(nodes, SLOTS, strict=True), 1):
        node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
    for node in nodes[1:]:
        node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, ports[0])
    for node in nodes:
        until(
            lambda node=node: node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok"
        )
    return nodes


def move_slot(slot, source, target, nodes, between_keys):
    def command(node, *words):
        return node.client.execute_command("CLUSTER", *words)

    source_id, target_id = command(source, "MYID"), command(target, "MYID")
    command(target, "SETSLOT", slot, "IMPORTING", source_id)
    command(source, "SETSLOT", slot, "MIGRATING", target_id)
    while keys := command(source, "GETKEYSINSLOT", slot, 1):
        source.client.migrate("127.0.0.1", target.port, keys, 0, 10_000)
        between_keys()
    for node in (target, source, *nodes):
        command(node, "SETSLOT", slot, "NODE", target_id)


@pytest.mark.live
@pytest.mark.parametrize("events", short_and_full(900, 9000))
async def test_a_cluster_with_several_streams_and_a_slot_moved_under_load(cluster, events):
    client = redis.RedisCluster.from_url(cluster[0].url, protocol=2)
    streams = ["b", "c", "{a}:events"]
    for stream, (first, last) in zip(streams, SLOTS, strict=True):
        assert first <= key_slot(stream.encode()) <= last
    with ExitStack() as stack:
        rigs = [stack.enter_context(Rig(cluster[1].url, client, stream)) for stream in streams]
        workers = [rigs[0].worker(env={"BRIDGE_STREAM": ",".join(streams)}) for _ in range(2)]
        loads = [iter(chunks(workload(seed, events), events // 30)) for seed in range(3)]

        def load(times=1):
            for rig, entries in zip(rigs * times, loads * times, strict=True):
                rig.add(next(entries, []))

        load(8)
        move_slot(key_slot(b"b"), cluster[0], cluster[2], cluster, load)
        load(30)
        for rig in rigs:
            verify(rig)
        assert cluster[2].client.exists("{b}:updates")
        for worker in workers:
            worker.wait_ready()
        async with Client(cluster[0].url, streams=streams) as bridge:
            total = sum(len(rig.statuses()) for rig in rigs)
            assert (
                len({(u.stream, u.offset) for u in await take(bridge.subscribe("0"), total)})
                == total
            )


@pytest.mark.parametrize("how", short_and_full("killed", "asked"))
@pytest.mark.parametrize("events", short_and_full(1500, 9000))
def test_a_sentinel_failover_keeps_the_log_true_to_the_input_that_survives(
    start_redis, how, events
):
    master = start_redis("repl-diskless-sync-delay 0")
    replica = start_redis(f"replicaof 127.0.0.1 {master.port}")
    until(lambda: replica.client.info("replication")["master_link_status"] == "up")
    watch = f"sentinel monitor main 127.0.0.1 {master.port} 1"
    sentinel = start_redis(watch, "sentinel down-after-milliseconds main 1000", sentinel=True)
    until(
        lambda: any(
            r.get("master-link-status") == "ok" for r in sentinel.client.sentinel_slaves("main")
        )
    )

    url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main"
    with Rig(url, master.client) as rig:
        worker = rig.worker()
        before, during, after = chunks(workload(8, events), events // 3)
        rig.add(before)
        if how == "killed":
            master.kill()
        else:
            sentinel.client.execute_command("SENTINEL", "FAILOVER", "main")
        with suppress(redis.RedisError):
            rig.add(during)
        until(lambda: sentinel.client.sentinel_master("main")["port"] == replica.port)
        # The promotion closed the replica's connections.
        replica.client.connection_pool.disconnect()
        rig.redis = replica.client
        rig.add(after)
        verify(rig)
        worker.wait_ready()
