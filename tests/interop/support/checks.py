"""What the interop checks share."""

import contextlib
import json
import math
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]


@contextlib.contextmanager
def scratch_folder() -> Iterator[None]:
    """Works in a temporary folder, so that the paths which libraries record in their files are relative."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def meshwright(*arguments: object) -> Any:
    """Runs a command, and returns its JSON answer."""
    command = ["meshwright", *map(str, arguments), "--json", "--no-store"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def pattern(name: str, shape: Sequence[int], dtype: str) -> list[int]:
    """A tensor's row-major values, exact in its type. The tests of the fixtures expect the same."""
    modulus = 2 if dtype == "bool" else 8 if dtype.startswith("float8") else 61
    return [(index * 7 + len(name)) % modulus for index in range(math.prod(shape))]


def keep_fixture(folder: Path) -> None:
    """With RENEW_FIXTURES=1, renews the tests' copy of what a library wrote."""
    if os.environ.get("RENEW_FIXTURES"):
        fixture = ROOT / "tests/model/checkpoint/fixtures" / folder.name
        shutil.rmtree(fixture, ignore_errors=True)
        shutil.copytree(folder, fixture)


def passed(what: str) -> None:
    print(f"ok  {what}", flush=True)
