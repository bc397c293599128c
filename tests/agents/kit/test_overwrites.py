"""What a prompt says of a file that a call would replace."""

import asyncio
import os
import subprocess

import pytest

from interrupt_bridge.agents.kit import overwrites


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


@pytest.fixture
def project(tmp_path):
    git(tmp_path, "init")
    (tmp_path / "app.py").write_text("old\nkept\n")
    git(tmp_path, "add", "app.py")
    (tmp_path / ".env").write_text("KEY=hunter2\nkept\n")
    return tmp_path


def write(project, name):
    return asyncio.run(overwrites.of_write(name, "new\nkept\n", directory=str(project)))


def test_a_new_file_loses_nothing(project):
    effect = write(project, "new/file")
    assert (effect.file.change, effect.file.note) == ("add", None)
    assert effect.diff.startswith("--- /dev/null\n")


def test_a_tracked_file_shows_its_old_lines(project):
    effect = write(project, "app.py")
    assert (effect.file.change, effect.file.note) == ("edit", "Replaces a file of 2 lines.")
    assert effect.diff.endswith("-old\n+new\n kept\n")


@pytest.mark.parametrize("name", [".env", "link", "*", "overlooked"])
def test_any_other_file_is_only_counted(project, name):
    (project / "link").symlink_to(".env")
    for copy in ("*", "overlooked"):
        (project / copy).write_text("KEY=hunter2\nkept\n")
    git(project, "add", "link", "overlooked")
    git(project, "update-index", "--skip-worktree", "overlooked")
    effect = write(project, name)
    assert effect.file.change == "edit"
    assert "2 lines, not shown" in effect.file.note
    assert ("A link leads" in effect.file.note) == (name == "link")
    assert effect.diff.endswith("@@ -0,0 +1,2 @@\n+new\n+kept\n")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "a device, pipe or socket"),
        (lambda path: path.write_bytes(b"a\rb\rc"), "3 lines"),
        (os.mkdir, "a directory"),
        (lambda path: path.write_bytes(b"a\0b"), "a binary file of 3 bytes"),
        (lambda path: path.write_bytes(b"a\n" * 600_000), "600,000 lines, too large"),
        (lambda path: (path.touch(), os.truncate(path, 10**10)), "10,000,000,000 bytes"),
    ],
)
def test_what_is_not_a_small_text_is_described(project, make, words):
    make(project / "odd")
    assert words in write(project, "odd").file.note


@pytest.mark.parametrize("path", ["relative", "/a\0b", "/" + "x" * 5000])
def test_a_path_that_cannot_be_looked_at_is_not_called_new(path):
    file = asyncio.run(overwrites.of_write(path, "")).file
    assert file.change == "edit"
    assert "could not read" in file.note


def test_a_delete_and_a_move_say_what_goes(project):
    def effects(name):
        delete = overwrites.of_delete(name, directory=str(project))
        return asyncio.run(delete), asyncio.run(
            overwrites.of_move("a", name, directory=str(project))
        )

    assert all("-old\n" in each.diff for each in effects("app.py"))
    assert all(not each.diff and "2 lines" in each.file.note for each in effects(".env"))
    assert all(each.file.note is None for each in effects("absent"))


def test_the_repositorys_file_monitor_is_not_run(project):
    git(project, "config", "core.fsmonitor", f"touch {project}/ran; false")
    assert "-old\n" in write(project, "app.py").diff
    assert not (project / "ran").exists()
    git(project, "ls-files")
    assert (project / "ran").exists()
