"""A wall clock for a real Redis, which a test can step forwards and back."""

import shutil
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest


@cache
def _compiled():
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "clock.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
        return library.read_bytes()


class Clock:
    def __init__(self, folder):
        if not shutil.which("gcc"):
            pytest.skip("stepping Redis's clock needs gcc")
        library, self._file, self._seconds = folder / "clock.so", folder / "clock", 0
        library.write_bytes(_compiled())
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(library), "CLOCK_FILE": str(self._file)}

    def step(self, seconds):
        self._seconds += seconds
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", self._seconds))
