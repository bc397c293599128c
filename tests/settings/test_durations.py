import pytest
from click.testing import CliRunner

from interrupt_bridge import settings
from interrupt_bridge.cli import commands
from interrupt_bridge.errors import SettingError
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.settings import services
from interrupt_bridge.settings.durations import parse_duration

UpSettings = with_every_agent(services.UpSettings)
TIMED = [name for name, f in UpSettings.model_fields.items() if f.annotation is float]


@pytest.mark.parametrize(
    ("seconds", "forms"),
    [
        (90, ["90", " 90.0\n", "9e1", "90s", "1m30s", "90 seconds", 90]),
        (900, ["15m", "15 m", "15min", "15 Minutes", ".25h"]),
        (5400, ["1.5h", "1h30m", "1H 30m", "1 hour 30 mins"]),
        (14 * 86400, ["14d", "2w", "14 days"]),
        (0.5, ["500ms", "0.5"]),
    ],
)
def test_a_duration_is_read_as_people_write_it(seconds, forms):
    assert [parse_duration(form) for form in forms] == [seconds] * len(forms)


@pytest.mark.parametrize(
    "text",
    [
        "h",
        "1h30",
        "1mo",
        "6M",
        "6 M",
        "1d6M",
        "6Ms",
        "1" * 200 + "x",
        "1,5h",
        "1:30",
        "-5m",
        "1..5h",
        "0",
        "0s",
        "nan",
        "inf",
        "3651d",
    ],
)
def test_a_wrong_duration_is_refused_with_its_flag(text):
    with pytest.raises(SettingError, match=r"--interrupt-ttl \(BRIDGE_INTERRUPT_TTL\): .*duration"):
        settings.load(services.WorkerSettings, interrupt_ttl=text)


@pytest.mark.parametrize("name", TIMED)
def test_every_setting_in_seconds_takes_units(name, monkeypatch):
    monkeypatch.setenv(f"BRIDGE_{name.upper()}", "2H")
    assert getattr(settings.load(UpSettings), name) == 7200
    assert getattr(settings.load(UpSettings, **{name: "15m"}), name) == 900


def test_help_shows_the_units():
    words = " ".join(CliRunner().invoke(commands, ["worker", "--help"]).output.split())
    assert "--dead-retention DURATION" in words
    assert "90s, 15m, 12h, 30d; default: 7d" in words
