"""The compose file and the manifests stay in step with the settings, and a backup restores."""

import os
import subprocess

import kubernetes_validate
import pytest
import yaml

from interrupt_bridge.agents.kinds import KINDS
from interrupt_bridge.serve.connectors import settings_of
from interrupt_bridge.settings import services
from tests.support import events as e
from tests.support.paths import ROOT
from tests.support.redis_server import RedisServer, documented_users
from tests.support.rig import Rig

SETTINGS = {
    "worker": services.WorkerSettings,
    "gateway": services.GatewaySettings,
    "notify": services.NotifySettings,
    "opencode": settings_of(next(kind for kind in KINDS if kind.name == "opencode")),
}
MANIFESTS = [
    ROOT / f"deploy/kubernetes/{name}.yaml" for name in ("gateway", "notify", "redis", "worker")
]


def variables(command):
    return {f"BRIDGE_{name.upper()}" for name in SETTINGS[command].model_fields}


@pytest.mark.parametrize("command", SETTINGS)
def test_compose_passes_every_setting_on(command):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"][command]
    passed = {name for name in service["environment"] if name.startswith("BRIDGE_")}
    the_images = {"BRIDGE_HTTP_HOST", "BRIDGE_HTTP_PORT", "BRIDGE_STATE_DIR"}
    assert passed | the_images == variables(command)
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in service["environment"]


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


def test_the_ingress_leads_every_path_to_the_gateway():
    folder = ROOT / "deploy/kubernetes"
    ingress = yaml.safe_load((folder / "ingress.yaml").read_bytes())
    kubernetes_validate.validate(ingress, "1.34", strict=True)
    _, service = yaml.safe_load_all((folder / "gateway.yaml").read_bytes())
    (rule,), (tls,) = ingress["spec"]["rules"], ingress["spec"]["tls"]
    assert tls["hosts"] == [rule["host"]]
    backend = {
        "name": service["metadata"]["name"],
        "port": {"name": service["spec"]["ports"][0]["name"]},
    }
    assert rule["http"]["paths"] == [
        {"path": "/", "pathType": "Prefix", "backend": {"service": backend}}
    ]


def compose_script():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]
    return services["redis"]["command"][0].replace("$$", "$")


def kubernetes_script():
    workload, _ = yaml.safe_load_all((ROOT / "deploy/kubernetes/redis.yaml").read_bytes())
    return workload["spec"]["template"]["spec"]["containers"][0]["command"][-1]


@pytest.mark.parametrize("script", [compose_script, kubernetes_script])
@pytest.mark.parametrize(
    ("password", "files", "words"),
    [
        ("x" * 16, [], "appendfsync always"),
        ("x" * 16, ["appendonly.aof"], "appendfsync always"),
        ("x" * 16, ["appendonlydir", "dump.rdb"], "appendfsync always"),
        ("test", [], "16 characters"),
        ("x" * 16, ["dump.rdb"], "would ignore"),
        ("x" * 16, ["appendonlydir", "appendonly.aof"], "would ignore"),
    ],
)
def test_redis_starts_durable_or_says_why_not(script, password, files, words, tmp_path):
    for name in files:
        (tmp_path / name).mkdir() if name.endswith("dir") else (tmp_path / name).touch()
    env = os.environ | dict.fromkeys(("REDIS_PASSWORD", "REDISCLI_AUTH"), password)
    env["REDIS_USERS"] = users = "\n".join(documented_users())
    printing = script().replace("exec redis-server -", "cat")
    done = subprocess.run(
        printing, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert words in done.stdout + done.stderr
    assert (done.returncode == 0) == ("requirepass" in done.stdout) == ("always" in words)
    assert (users in done.stdout) == (done.returncode == 0)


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
