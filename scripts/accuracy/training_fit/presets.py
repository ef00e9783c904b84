"""Reads and rewrites single numbers in the presets, leaving their comments alone."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

UNITS = {"": 1.0, "ms": 1e-3, "us": 1e-6}


class Constant(NamedTuple):
    preset: str
    key: str  # a cluster's begin with "device."

    @property
    def section(self) -> str:
        return "cluster" if self.key.startswith("device.") else "framework"


Values = Mapping[Constant, float]


def path_of(section: str, preset: str) -> Path:
    return Path("data", f"{section}s", f"{preset}.yaml")


def find(constant: Constant) -> re.Match[str] | None:
    """A device's number is on a line of its own, which says that it is fitted."""
    indent, rest = (" +", "(?=# fitted)") if constant.section == "cluster" else ("", "(?=#|$)")
    pattern = rf"^({indent}{constant.key.split('.')[-1]}: )([\d.e+-]+)(ms|us|) *{rest}"
    return re.search(pattern, path_of(constant.section, constant.preset).read_text(), re.M)


def locate(constant: Constant) -> re.Match[str]:
    found = find(constant)
    if not found:
        raise SystemExit(f"the preset {constant.preset} has no line that gives {constant.key} as a fitted number")
    return found


@functools.cache
def takes(preset: str, constant: Constant) -> bool:
    """Whether that preset is the constant's own, or builds on it without setting the key itself."""
    if preset == constant.preset or find(Constant(preset, constant.key)):
        return preset == constant.preset
    base = re.search(r"^preset: (\S+)", path_of(constant.section, preset).read_text(), re.M)
    return takes(base[1], constant) if base else False


def read_constant(constant: Constant) -> float:
    found = locate(constant)
    return float(found[2]) * UNITS[found[3]]


def write_constants(values: Values) -> None:
    for constant, value in values.items():
        found = locate(constant)
        line = f"{found[1]}{value / UNITS[found[3]]:.4g}{found[3]}"
        rest = found.string[found.end() :]
        if rest.startswith("#"):
            line = f"{line} ".ljust(len(found[0]))
        path_of(constant.section, constant.preset).write_text(found.string[: found.start()] + line + rest)
