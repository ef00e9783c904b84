"""From what users pass to the plain documents that the library reads."""

import enum
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from meshwright._errors import InputError

Path = str | os.PathLike[str]
Job = Path | Mapping[str, Any] | None
"""An example's name, the path of a job or a saved plan, or a job's keys."""

_DEEPEST = 64


def plain(value: object, key: str = "", depth: int = 0) -> Any:
    """The value as None, bool, int, float, str, list and dict. `key` is for errors."""
    if depth > _DEEPEST:
        raise InputError.at(key.partition(".")[0], "it is nested too deeply, or holds itself")
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        return {str(name): plain(item, f"{prefix}{name}", depth + 1) for name, item in value.items()}
    for method in ("tolist", "to_dict"):  # NumPy's numbers and arrays; transformers' configs and our own models
        if hasattr(value, method):
            return plain(getattr(value, method)(), key, depth + 1)
    if type(value).__module__.partition(".")[0] == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.").removesuffix("fn")
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return [plain(item, key, depth + 1) for item in value]
    raise InputError.at(key, f"a job cannot hold a {type(value).__name__}")


def job_source(job: Job, keys: Mapping[str, Any]) -> dict[str, Any]:
    """The library's JobSource: the job, with `keys` laid over it."""
    if job is not None and not isinstance(job, str | os.PathLike | Mapping):
        raise InputError.at("job", f"expected an example's name, a path or a dict, found a {type(job).__name__}")
    source = {"document": plain(job)} if isinstance(job, Mapping) else {"path": plain(job)}
    return {**source, "keys": plain(keys)}
