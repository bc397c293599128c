"""The wheel, installed outside the checkout without extras. Nothing here needs a network."""

import json
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import OPENCODE_RECORDINGS, ROOT
from tests.support.waiting import until

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PROJECT = PYPROJECT["project"]


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def runtime_distributions():
    """The names of what pip would install along with the wheel."""
    seen = set()
    todo = [Requirement(line) for line in PROJECT["dependencies"]]
    while todo:
        requirement = todo.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, distribution(name).requires or [])
                todo += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    """The installed command, in an environment that can import its declared dependencies only."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python")
    run(*pip, "install", "--no-index", "--no-deps", wheel)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    for installed in map(distribution, runtime_distributions()):
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(installed.locate_file(name))
    return home / "bin" / "interrupt-bridge"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.mark.usefixtures("elsewhere")
@pytest.mark.live
def test_installed_worker_turns_a_recording_into_updates(command, rig):
    captures, name = OPENCODE_RECORDINGS, "permission-once.jsonl"
    rig.worker(command=[command])
    run(command, "feed", captures / name, "--redis-url", rig.url, "--stream", rig.stream)
    rig.settle()
    assert rig.briefs() == json.loads((captures / "expected.json").read_bytes())[name]


@pytest.mark.usefixtures("elsewhere")
@pytest.mark.live
def test_installed_up_runs_the_demo(command, rig):
    up = rig.start("up", "--demo", "--gateway-port", 0, command=[command]).wait_ready()
    until(lambda: "input-required" in up.stdout)
    assert up.stop() == 0


def test_wheel_holds_both_packages_whole_and_nothing_else(wheel):
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    expected = {
        path.relative_to(package.parent).as_posix()
        for package in map(ROOT.joinpath, packages)
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize(
    ("file", "extras"),
    [
        ("requirements.txt", ["gateway", "notify", "otel"]),
        ("requirements-dev.txt", ["notify", "mcp", "dev"]),
    ],
)
def test_pins_satisfy_the_project(file, extras):
    lines = (ROOT / file).read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    optional = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    for wanted in map(Requirement, PROJECT["dependencies"] + optional):
        version = versions.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} is not pinned: run `make lock`"
        assert version in wanted.specifier, f"{wanted} is pinned at {version}: run `make lock`"
