"""The compose file and the manifests stay in step with the settings, and a backup restores."""

import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from interrupt_bridge import settings
from tests.support import events as e
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = {
    "worker": settings.WorkerSettings,
    "gateway": settings.GatewaySettings,
    "notify": settings.NotifySettings,
    "opencode": settings.OpenCodeSettings,
}
MANIFESTS = sorted((ROOT / "deploy/kubernetes").glob("[!k]*.yaml"))


def variables(command):
    return {f"BRIDGE_{name.upper()}" for name in SETTINGS[command].model_fields}


@pytest.mark.parametrize("command", SETTINGS)
def test_compose_passes_every_setting_on(command):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"][command]
    passed = {name for name in service["environment"] if name.startswith("BRIDGE_")}
    the_images = {"BRIDGE_HTTP_HOST", "BRIDGE_HTTP_PORT", "BRIDGE_STATE_DIR"}
    assert passed | the_images == variables(command)


@pytest.mark.parametrize("file", MANIFESTS, ids=lambda file: file.stem)
def test_a_manifest_is_valid_and_matches_its_command(file):
    workload, *_ = documents = list(yaml.safe_load_all(file.read_bytes()))
    for document in documents:
        kubernetes_validate.validate(document, "1.34", strict=True)
    pod = workload["spec"]["template"]["spec"]
    assert pod["securityContext"]["runAsNonRoot"]
    (container,) = pod["containers"]
    assert all("secretKeyRef" in variable["valueFrom"] for variable in container["env"])
    if container["image"] == "interrupt-bridge":
        (command,) = container["args"]
        assert {variable["name"] for variable in container["env"]} <= variables(command)
        port = SETTINGS[command].model_fields["http_port"].default
        assert container["ports"] == [{"name": "http", "containerPort": port}]
        assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "http"}
        assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "http"}


def test_a_backup_restores_as_the_docs_say(start_redis, tmp_path):
    (folder := tmp_path / "restored").mkdir()
    with Rig((server := start_redis("repl-diskless-sync-delay 0")).url) as rig:
        rig.worker()
        rig.send(e.asked("waits"), e.asked("over"), e.replied("over"))
        rig.settle()
        backup = ["redis-cli", "-u", server.url, "--rdb", folder / "appendonly.aof"]
        subprocess.run(backup, check=True, capture_output=True)
        before = rig.briefs()
    server = RedisServer(folder, "appendonly yes")
    try:
        with Rig(server.url, stream=rig.stream) as rig:
            rig.worker()
            rig.send(e.asked("over"), e.replied("waits"))
            rig.settle()
            assert rig.briefs() == [*before, "working resolved waits replied once"]
            assert [record["request_id"] for record in rig.history()] == ["over", "waits"]
    finally:
        server.kill()
