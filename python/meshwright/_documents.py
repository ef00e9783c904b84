"""From what users pass to the plain documents that the library reads."""

import enum
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from meshwright._errors import InputError

Path = str | os.PathLike[str]
Job = Path | Mapping[str, Any] | None
"""An example's name, the path of a job or a saved plan, or a job's keys."""

_DEEPEST = 64


@runtime_checkable
class Model(Protocol):
    """What may stand as a job's `model`, as the result of `meshwright.torch.describe` does."""

    def to_dict(self) -> dict[str, Any]:
        """The value of the key `model`."""

    def implied_keys(self, job: Mapping[str, Any]) -> dict[str, Any]:
        """The dotted keys that follow from the model. It raises InputError if the job says otherwise."""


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


def described_model(job: Job, keys: Mapping[str, Any]) -> Model | None:
    """The job's model, if it is an object."""
    model = keys.get("model", job.get("model") if isinstance(job, Mapping) else None)
    return model if isinstance(model, Model) else None


def job_source(job: Job, keys: Mapping[str, Any]) -> dict[str, Any]:
    """The library's JobSource: the job, with `keys` laid over it."""
    if job is not None and not isinstance(job, str | os.PathLike | Mapping):
        raise InputError.at("job", f"expected an example's name, a path or a dict, found a {type(job).__name__}")
    document = dict(job) if isinstance(job, Mapping) else {}
    changes = dict(keys)
    if model := described_model(job, keys):
        seen = {**document, **changes}
        if isinstance(document.get("batch"), Mapping) and isinstance(changes.get("batch"), Mapping):
            seen["batch"] = {**document["batch"], **changes["batch"]}
        changes.update(model.implied_keys(seen))
    source = {"document": plain(document)} if isinstance(job, Mapping) else {"path": plain(job)}
    return {**source, "keys": plain(changes)}
