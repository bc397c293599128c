"""A machine keeps its name, and so its runtimes' names, on another network."""

import socket
import sys

import pytest

from interrupt_bridge import machine
from interrupt_bridge.machine import default_name


@pytest.fixture
def names(monkeypatch, tmp_path):
    """The machine's part of a runtime's name, as the kernel's host name takes each value."""
    monkeypatch.setattr(machine, "ETC", tmp_path)
    monkeypatch.setattr(machine, "SCUTIL", tmp_path / "scutil")
    monkeypatch.setenv("LOGNAME", "ada")

    def names(system, *host_names):
        monkeypatch.setattr(sys, "platform", system)
        for name in host_names:
            monkeypatch.setattr(socket, "gethostname", name.__str__)
            machine.host_name.cache_clear()
            yield default_name("codex").removeprefix("ada-").removesuffix("-codex")

    yield names
    machine.host_name.cache_clear()


@pytest.mark.parametrize(
    ("set_by_hand", "name"), [("exit 1", "Adas-MacBook"), ("echo studio.example.com", "studio")]
)
def test_a_mac_has_the_name_in_its_settings(names, tmp_path, set_by_hand, name):
    script = f'case "$2" in HostName) {set_by_hand};; LocalHostName) echo Adas-MacBook;; esac'
    (tmp_path / "scutil").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "scutil").chmod(0o755)
    assert set(names("darwin", "Adas-MacBook.local", "dhcp-10-0-4-7.example.edu")) == {name}


def test_linux_keeps_a_static_name(names, tmp_path):
    (tmp_path / "machine-id").write_text("a" * 32)
    (tmp_path / "hostname").write_text("desk.example.com\n")
    assert list(names("linux", "desk.example.com")) == ["desk"]


def test_linux_without_a_static_name_has_one_of_its_own(names, tmp_path):
    found = []
    for machine_id in ("a" * 32, "b" * 32):
        (tmp_path / "machine-id").write_text(machine_id)
        (name,) = set(names("linux", "fedora", "dhcp-10-0-4-7"))
        assert name not in machine_id
        found.append(name)
    assert found[0] != found[1]


def test_with_nothing_else_the_host_name_serves(names):
    assert [*names("linux", "box"), *names("darwin", "box.local")] == ["box", "box"]
