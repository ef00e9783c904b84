#!/usr/bin/env python3
"""Runs clang-tidy on the given files, or on all, skipping each one that has passed with the same text and headers."""

import functools
import hashlib
import importlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "meshwright", "tidy")
TIDY = "clang-tidy-16"
# Only pip builds these, so build/ has no flags for them.
EXTENSION = ROOT / "python/native"


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^#\s*include "(.+)"', path.read_text(), re.MULTILINE)
    return [folder / name for name in names for folder in (ROOT, path.parent) if (folder / name).is_file()]


def fingerprint(source: Path) -> str:
    files, waiting = {source}, [source]
    while waiting:
        fresh = set(direct_includes(waiting.pop())) - files
        files |= fresh
        waiting += fresh
    digest = hashlib.sha256(TIDY.encode())
    for path in [ROOT / ".clang-tidy", *sorted(files)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def flags_for(source: Path) -> list[str]:
    if not source.is_relative_to(EXTENSION):
        return ["-p", str(ROOT / "build")]
    folders = (importlib.import_module("nanobind").include_dir(), sysconfig.get_path("include"))
    return ["--", "-std=c++20", f"-I{ROOT}", *(f"-isystem{folder}" for folder in folders)]


def passes(source: Path) -> bool:
    stamp = PASSED / fingerprint(source)
    if stamp.exists():
        return True
    done = subprocess.run([TIDY, "--quiet", str(source), *flags_for(source)], capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    compiled = {Path(command["file"]).resolve() for command in commands} | set(EXTENSION.glob("*.cpp"))
    wanted = [Path(name).resolve() for name in sys.argv[1:]] or [ROOT]
    sources = sorted(
        source
        for source in compiled
        if source.suffix == ".cpp" and not source.is_relative_to(ROOT / "build") and source.exists()
        if any(source.is_relative_to(place) for place in wanted)
    )
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        failures = list(pool.map(passes, sources)).count(False)
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} files pass")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
