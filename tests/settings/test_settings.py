"""A setting is read as it was meant, or refused by name."""

import pytest

from interrupt_bridge import settings
from interrupt_bridge.errors import SettingError
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.settings import services

UpSettings = with_every_agent(services.UpSettings)
FIELDS = UpSettings.model_fields


def read(name, value, **others):
    return getattr(settings.load(UpSettings, **{name: value}, **others), name)


def refused(name, value, **others):
    with pytest.raises(SettingError, match=settings.flag(name)) as caught:
        read(name, value, **others)
    return str(caught.value)


@pytest.mark.parametrize("name", [name for name in FIELDS if FIELDS[name].annotation is float])
def test_a_capital_m_is_not_taken_for_minutes(name):
    assert "months" in refused(name, "6M")
    assert read(name, "6m") == read(name, "6Min") == 360


@pytest.mark.parametrize("name", ["notify_after", "hidden_wait"])
def test_never_is_not_taken_for_at_once(name):
    refused(name, "never")
    assert read(name, "0s") == read(name, "off") == read("remind_every", "never") == 0


@pytest.mark.parametrize("typed", ["1,5GB", "1,000MB", "1 000 MB", "1GB 500MB", "256", "9Mbit"])
def test_a_size_is_not_read_in_part(typed):
    refused("history_bytes", typed)


@pytest.mark.parametrize(
    ("typed", "size"),
    [("1.5GB", 15 * 10**8), ("500 mb", 5 * 10**8), ("2Gi", 2**31), ("1000000", 10**6)],
)
def test_a_size_is_read_as_people_write_it(typed, size):
    assert read("history_bytes", typed) == size


def test_an_empty_value_means_neither_every_interface_nor_this_directory():
    refused("http_host", "")
    refused("state_dir", "")


def test_line_ends_from_a_file_of_variables_are_dropped(monkeypatch):
    monkeypatch.setenv("BRIDGE_CHANNEL", "updates\r")
    monkeypatch.setenv("BRIDGE_REDIS_URL", "redis://127.0.0.1:1\r\n")
    given = settings.load(UpSettings)
    assert (given.channel, given.redis()) == ("updates", "redis://127.0.0.1:1")


def test_a_flag_with_commas_reads_as_its_variable_does():
    assert read("notify_runtime", ("ada-*, bob-*", "ci")) == ["ada-*", "bob-*", "ci"]


@pytest.mark.parametrize("name", FIELDS)
def test_every_setting_has_a_limit_and_the_refusal_does_not_quote_it(name, monkeypatch):
    monkeypatch.setenv(f"BRIDGE_{name.upper()}", "s3cret" * 6000)
    with pytest.raises(SettingError, match=f"{settings.flag(name)} .* at most") as caught:
        settings.load(UpSettings)
    assert "s3cret" not in str(caught.value)


def test_a_repeatable_setting_has_a_limit(monkeypatch):
    names = [f"s{number}" for number in range(1001)]
    assert len(read("stream", names[1:])) == 1000
    assert "1,000" in refused("stream", names)
    monkeypatch.setenv("BRIDGE_STREAM", ",".join(names))
    assert "1,000" in refused("stream", None)


@pytest.mark.parametrize(
    ("shortest", "reach"),
    [(10, {}), (20, {"http_host": "0.0.0.0"}), (20, {"public_url": "https://inbox.example.com"})],
)
def test_a_short_gateway_token_is_refused(shortest, reach):
    token = "0123456789abcdefghij"[:shortest]
    assert f"{shortest} characters" in refused("gateway_token", token[1:], **reach)
    assert read("gateway_token", token, **reach).get_secret_value() == token
    assert settings.load(services.GatewaySettings, gateway_token=token, **reach).gateway_token
