#!/usr/bin/env python3
"""Fails if a folder includes one that is not in a layer below it, or in a circle, or one framework's another's."""

import graphlib
import re
import sys
from pathlib import Path

LAYERS = {"model": 0, "sim": 1, "exec": 1, "api": 2, "report": 3, "cli": 4, "gui": 4, "python": 4}
SHARED = ("model/frameworks/common", "model/frameworks/shell")


def folder_of(path: Path) -> str:
    """The headers at the top of model/frameworks declare what its folders define, and its sources list those."""
    parts = path.parts
    if parts[:2] == ("model", "frameworks"):
        return "/".join(parts[:3]) if len(parts) > 3 else f"model/frameworks/*{path.suffix}"
    return "/".join(parts[:2]) if parts[0] in ("model", "sim", "exec") and len(parts) > 2 else parts[0]


def is_framework(folder: str) -> bool:
    return folder.startswith("model/frameworks/") and "*" not in folder and folder not in SHARED


def is_allowed(user: str, used: str) -> bool:
    own, other = user.partition("/")[0], used.partition("/")[0]
    if own != other:
        return LAYERS.get(other, -1) < LAYERS[own]
    return not (is_framework(user) and is_framework(used))


def faults(root: Path) -> list[str]:
    uses: dict[str, dict[str, str]] = {}  # for each folder that it includes, a line that does
    paths = (path for top in LAYERS for path in sorted((root / top).rglob("*")))
    for source in (path for path in paths if path.suffix in (".h", ".cpp", ".cu")):
        path = source.relative_to(root)
        for included in re.findall(r'^#include "(\w+/[^"]+)"', source.read_text(), re.MULTILINE):
            if folder_of(Path(included)) != folder_of(path):
                uses.setdefault(folder_of(path), {})[folder_of(Path(included))] = f"{path} includes {included}"
    found = [line for a, used in uses.items() for b, line in used.items() if not is_allowed(a, b)]
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        found.append("a circle: " + "; ".join(uses[user][used] for used, user in zip(circle, circle[1:], strict=False)))
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1])) or None)
