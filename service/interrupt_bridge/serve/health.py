"""The routes /healthz, /readyz and /metrics, and what each part of a process tells them."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from interrupt_bridge.jobs import at_most


class Component(Protocol):
    async def run(self) -> None:
        """Work until cancelled."""

    def problems(self) -> list[str]:
        """Why it cannot make progress. Empty when it is ready."""

    async def observe(self) -> None:
        """Bring its gauges up to date."""


def new_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


def health_routes(
    components: Sequence[Component], registry: CollectorRegistry, *, discreet: bool = False
) -> list[Route]:
    """With `discreet`, `/readyz` keeps its causes to the log, since they may name a runtime."""

    async def healthz(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def readyz(_: Request) -> Response:
        problems = [problem for component in components for problem in component.problems()]
        if discreet:
            problems = [
                each if each.startswith("gateway:") else "another part is not ready"
                for each in problems
            ]
        return JSONResponse({"ready": not problems, "problems": problems}, 503 if problems else 200)

    async def metrics(_: Request) -> Response:
        # Counters matter most when Redis is away, so the gauges may stay as they were.
        await at_most(2, asyncio.gather(*(component.observe() for component in components)))
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]
