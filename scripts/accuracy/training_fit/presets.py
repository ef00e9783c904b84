"""Reads and rewrites single numbers in the presets, leaving their comments alone."""

import re
from pathlib import Path

from .runs import Constant, Values

MILLISECOND = 1e-3


def locate(constant: Constant) -> tuple[Path, re.Match[str]]:
    folder = "clusters" if constant.key.startswith("device.") else "frameworks"
    path = Path("data", folder, f"{constant.preset}.yaml")
    name = constant.key.split(".")[-1]
    found = re.search(rf"^( *{name}: )([\d.e+-]+)(ms)? *(?=#|$)", path.read_text(), re.M)
    if not found:
        raise SystemExit(f"{path} has no line that gives {name} as a number, or in ms")
    return path, found


def read_constant(constant: Constant) -> float:
    _, found = locate(constant)
    return float(found[2]) * (MILLISECOND if found[3] else 1)


def write_constants(values: Values) -> None:
    for constant, value in values.items():
        path, found = locate(constant)
        line = f"{found[1]}{value / MILLISECOND:.4g}ms" if found[3] else f"{found[1]}{value:.4g}"
        rest = found.string[found.end() :]
        if rest.startswith("#"):
            line = f"{line} ".ljust(len(found[0]))
        path.write_text(found.string[: found.start()] + line + rest)
