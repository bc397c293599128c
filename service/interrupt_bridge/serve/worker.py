"""The worker in a process."""

from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings.services import WorkerSettings
from interrupt_bridge.worker.app import Worker


async def run_alone(process: Process, settings: WorkerSettings) -> None:
    process.components.append(
        Worker(await process.connect(settings.redis()), settings, process.registry)
    )
    process.serve_health(process.listen(settings))
