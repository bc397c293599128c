"""The service's settings file, as the bridge writes it and as people save it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interrupt_bridge.autostart import env_file
from interrupt_bridge.errors import SettingError

CLEAN = "BRIDGE_CODEX=true\nKEY='é $x #y'\n"
VALUES = {"BRIDGE_CODEX": "true", "KEY": "é $x #y"}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.rstrip().encode(),
        '\n# Mine\n  export bridge_codex = true  # on\n\nKEY=old\nKEY="é $x #y"\t\n\n'.encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (file := tmp_path / "env").write_bytes(saved)
    assert env_file.read(file) == VALUES
    env_file.write(file, VALUES | {"NEW": "1"})
    assert env_file.read(file) == VALUES | {"NEW": "1"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"KEY: s3cret", "line 3: expected NAME=value"),
        (b"s3cret", "line 3: expected NAME=value"),
        (b"KEY='s3cret", "line 3: expected NAME=value"),
        (b"--token=s3cret", "line 3: expected NAME=value"),
        ("KEY=\u201cs3cret\u201d".encode(), "line 3: .*curly quotes"),
        (b"PATH=$PATH:/opt/bin", "line 3: .*not expanded"),
        (b"KEY=s3cret\xe9", "not UTF-8"),
        (b"#" * env_file.MAX_BYTES, "is over"),
    ],
    ids=range(8),
)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, line, words):
    (file := tmp_path / "env").write_bytes(b"A=1\n\n" + line + b"\nB=2\n")
    with pytest.raises(SettingError, match=words) as raised:
        env_file.read(file)
    assert "s3cret" not in str(raised.value)


@given(st.text("'\"\\\n\t #$=%{}é\u2028 an"))
def test_any_value_comes_back(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "values.env"
    env_file.write(file, {"A": value, "B": "'"})
    assert env_file.read(file) == {"A": value, "B": "'"}


def test_a_rewrite_keeps_comments_and_a_link_and_closes_the_file(tmp_path):
    (real := tmp_path / "dotfile").write_text("# For Gemini\nKEY=1  # from March\nOLD=2\n")
    (file := tmp_path / "env").symlink_to(real)
    env_file.write(file, {"KEY": "1", "NEW": "3"})
    assert real.read_text() == "# For Gemini\nKEY=1  # from March\nNEW='3'\n"
    assert real.stat().st_mode & 0o777 == 0o600
