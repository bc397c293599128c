import os
import platform
import tempfile
from pathlib import Path

import click

from benchmarks import (
    at_rest,
    gateway,
    history,
    hooks,
    inbox,
    limits,
    link,
    notify,
    output,
    policy,
    proxy,
    sessions,
    speed,
    startup,
    tenfold,
    tracing,
    turnover,
)
from benchmarks.harness import Bench, report
from tests.support.redis_server import RedisServer

SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        speed.backlog,
        speed.recording,
        speed.wrapped,
        speed.latency,
        limits.growth,
        limits.shapes,
        limits.sharing,
        limits.footprint,
        limits.housekeeping,
        gateway.streams,
        gateway.overtaking,
        gateway.idle_streams,
        gateway.reading,
        link.link,
        link.laptops,
        proxy.proxy,
        hooks.hooks,
        history.history,
        sessions.sessions,
        inbox.inbox,
        notify.webhook,
        policy.policy,
        output.answer,
        startup.startup,
        at_rest.idle_up,
        at_rest.idle_worker,
        at_rest.idle_page,
        tenfold.more_agents,
        tenfold.more_streams,
        tenfold.more_records,
        tenfold.more_pages,
        turnover.turnover,
        tracing.tracing,
    )
}


def longest_script(server: RedisServer) -> str:
    """SLOWLOG also counts a pause of the whole machine, which the percentile leaves out."""
    calls = server.client.slowlog_get(100_000)
    times = sorted(call["duration"] / 1000 for call in calls if call["command"].startswith(b"EVAL"))
    if not times:
        return "under 2 ms"
    p99 = times[len(times) * 99 // 100]
    return f"{times[-1]:.0f} ms (p99 of the {len(times):,} over 2 ms: {p99:.0f} ms)"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--rounds", default=5, show_default=True, help="Runs behind each median.")
@click.option("--aof", is_flag=True, help="Let Redis sync each write to disk, as under `up`.")
@click.option(
    "--beside",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="Another installation's interrupt-bridge command. `backlog` and `recording` then compare"
    " this worker with that one, in place of the two handlers and the floor."
    " `overtaking`, `idle_streams`, `reading` and `startup` measure both installations.",
)
def main(names: tuple[str, ...], rounds: int, aof: bool, beside: Path | None) -> None:
    """Run the benchmarks named, or all, on a private Redis. Memory figures need Linux."""
    with tempfile.TemporaryDirectory() as folder:
        durable = ("appendonly yes", "appendfsync always") if aof else ()
        server = RedisServer(Path(folder), *durable)
        try:
            redis = server.client
            redis.config_set("slowlog-log-slower-than", 2000, "slowlog-max-len", 100_000)
            print(
                f"{os.cpu_count()} cores ({platform.machine()}), Python"
                f" {platform.python_version()}, Redis {redis.info()['redis_version']}"
            )
            for name in names or SCENARIOS:
                print(f"\n{name}: {SCENARIOS[name].__doc__}", flush=True)
                redis.slowlog_reset()
                SCENARIOS[name](Bench(server, rounds, beside))
                report("longest script", longest_script(server))
        finally:
            server.kill()


main()
