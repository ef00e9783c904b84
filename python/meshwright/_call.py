"""Makes a request of the library. Its records say which keywords are options, so none is listed here."""

import difflib
import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from meshwright._documents import Job, job_source, plain
from meshwright._errors import InputError
from meshwright._native import core
from meshwright._progress import Bar, Progress
from meshwright._result import Result

AnyResult = TypeVar("AnyResult", bound=Result)

TYPES = core.types()
_OURS = {"job", "keys", "overrides", "no_store", "no_launcher"}


def _request(name: str, job: Job, store: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    members = TYPES[name]["request"]["members"]
    options = members.keys() - _OURS
    if "job" in members and "record" not in members["job"]:
        options.add("job")
    request = {key: plain(value, key) for key, value in given.items() if key in options}
    rest = {key: value for key, value in given.items() if key not in options}
    if "record" in members.get("job", ()):
        request["job"] = job_source(job, rest)
    elif "keys" in members:
        request["keys"] = plain(rest)
    elif rest:
        key = next(iter(rest))
        near = difflib.get_close_matches(key, options, 1)
        raise InputError.at(key, f"unknown option; {f'did you mean {near[0]}?' if near else sorted(options)}")
    # Every process of a torchrun job that asks gets an answer of its own.
    request.update({key: value for key, value in (("no_store", not store), ("no_launcher", True)) if key in members})
    return request


def call(
    name: str,
    result: type[AnyResult],
    given: Mapping[str, Any],
    job: Job = None,
    *,
    store: bool = True,
    progress: Progress = True,
    **fixed: Any,
) -> AnyResult:
    """`given` holds the request's options, and keys of the job. `fixed` goes into the request as it is."""
    request = {**_request(name, job, store, given), **fixed}
    bar = Bar()
    report = progress if callable(progress) else bar if progress else lambda *_: None
    try:
        keys, text = core.call(name, request, report, lambda line: warnings.warn(line, stacklevel=4))
    finally:
        bar.close()
    return result(keys, text, TYPES[name]["result"]["members"])
