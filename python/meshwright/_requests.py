"""A function for each command. An option `--foo-bar` is the keyword `foo_bar`; any other is a key of the job."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from meshwright import _results
from meshwright._call import call
from meshwright._documents import Job, Path, plain
from meshwright._errors import InputError
from meshwright._progress import Progress
from meshwright._result import Result


def _assignments(keys: Mapping[str, Any], prefix: str = "") -> list[str]:
    """As key=value, with a map's keys dotted so that they merge."""
    words = []
    for key, value in keys.items():
        if isinstance(value, dict) and value and "layers" not in value and not any("." in name for name in value):
            words += _assignments(value, f"{prefix}{key}.")
        else:
            words.append(f"{prefix}{key}={json.dumps(value, ensure_ascii=False)}")
    return words


def plan(job: Job = None, /, *, progress: Progress = True, **keys: Any) -> _results.PlanResult:
    """Plans a job and verifies the plan. `output="plan.json"` saves it, and `shards=True` lists a reshard's shards.

    Args:
        job: An example's name, the path of a job or a saved plan, or a dict.
        **keys: Merged into the job, as in `parallel={"tp": 4}` or `**{"parallel.tp": 4}`.

    Raises:
        InputError: The job cannot be planned. Its `key` says where.
    """
    return call("plan", _results.PlanResult, keys, job, progress=progress)


def sim(
    job: Job = None,
    /,
    *,
    vs: Mapping[str, Any] | None = None,
    store: bool = False,
    progress: Progress = True,
    **keys: Any,
) -> _results.SimResult:
    """Predicts what a job costs, and why. `trace="timeline.json"` writes a file for ui.perfetto.dev.

    Args:
        job: An example's name, the path of a job or a saved plan, or a dict.
        vs: Changes to simulate the job with as well; that prediction is the result's `vs`.
        store: Keep the run in the database, for `compare`. `db` and `label` go with it.
        **keys: Merged into the job.
    """
    given = {**keys, "vs": _assignments(plain(vs or {}, "vs"))}
    return call("sim", _results.SimResult, given, job, store=store, progress=progress)


def sweep(
    job: Job, grid: Mapping[str, Iterable[Any]], /, *, progress: Progress = True, **keys: Any
) -> _results.SweepResult:
    """Predicts a job for every combination of some keys' values, on all cores.

    Args:
        job: As for `sim`.
        grid: Dotted keys and their values, as in `{"batch.micro": [1, 2], "recompute": ["none", "full"]}`.
        progress: False hides the bar; a function gets the status, the jobs done and the jobs in all.
        **keys: Merged into the job. `output="rows.csv"` writes the rows, and `threads` limits the cores.
    """
    if not isinstance(grid, Mapping) or not grid:
        raise InputError.at("grid", 'give a dict of keys and their values, such as {"batch.micro": [1, 2]}')
    return call("sweep", _results.SweepResult, keys, job, progress=progress, grid=plain(grid))


def search(job: Job = None, /, *, progress: Progress = True, **keys: Any) -> _results.SearchResult:
    """Finds the fastest training layouts that fit.

    Omitted keys are searched, a list restricts a key, and a single value fixes it. The options are `top`, `free`,
    `threads`, `output`, and `measure`, which runs so many of the best on this machine.
    """
    return call("search", _results.SearchResult, keys, job, progress=progress)


def run(
    job: Job = None, /, *, check: bool = False, store: bool = True, progress: Progress = True, **keys: Any
) -> _results.RunResult:
    """Runs a job on ranks that it starts on this machine, and stores it beside its prediction.

    With `check`, the result's `check` is "passed" or "failed". The other options are those of `meshwright run`:
    `backend`, `iters`, `compute`, `save`, `trace`, and so on.

    Raises:
        RunError: A rank failed, or fell silent.
    """
    return call("run", _results.RunResult, {**keys, "check": check}, job, store=store, progress=progress)


def export(job: Job = None, /, *, to: str | None = None, **keys: Any) -> _results.ExportResult:
    """Writes a layout as a framework takes it: `to` is megatron, torchtitan, and so on. `output` names a file."""
    return call("export", _results.ExportResult, {**keys, "to": to}, job)


def compare(run: int | str, other: int | str | None = None, /, **options: Any) -> _results.CompareResult:
    """Sets a stored run beside its prediction, or beside another. Each is an id, a label or "last".

    `job="job.yaml"` sets an imported run beside that job's prediction, and other keywords change the job.
    """
    return call("compare", _results.CompareResult, {**options, "run": run, "other": other})


def regress(
    suite: Path,
    /,
    changes: Mapping[str, Any] | None = None,
    *,
    store: bool = True,
    progress: Progress = True,
    **options: Any,
) -> _results.RegressResult:
    """Runs a suite, and judges each job against its prediction or a `baseline`. `changes` sets keys of the suite."""
    overrides = _assignments(plain(changes or {}))
    given = {**options, "suite": suite}
    return call("regress", _results.RegressResult, given, store=store, progress=progress, overrides=overrides)


def calibrate(*sources: Path | int, progress: Progress = True, **keys: Any) -> _results.CalibrateResult:
    """Fits to logs, stored runs or jobs that have `measured`; with none, it measures this machine.

    `output` names the file to write.
    """
    return call("calibrate", _results.CalibrateResult, {**keys, "sources": sources}, progress=progress)


def import_runs(*files: Path, store: bool = True, progress: Progress = True, **keys: Any) -> Result:
    """Stores profiler traces, a training log or nccl-tests output as runs. `keys` says what the files do not.

    For a log, the result's `job` has `measured` filled in, and `output` writes it to a file.
    """
    return call("import_runs", Result, {**keys, "files": files}, store=store, progress=progress)


def import_job(file: Path, /, framework: str, **keys: Any) -> Result:
    """Makes a job of the settings of `framework`, such as megatron. The result's `job` is ready for `sim`."""
    return call("import_job", Result, {**keys, "file": file, "from": framework})


def inspect(path: Path, /) -> _results.InspectResult:
    """Lists what a checkpoint holds, and what is wrong with it."""
    return call("inspect", _results.InspectResult, {"path": path})


def convert(
    source: Path, destination: Path, /, *, to: str | None = None, progress: Progress = True, **keys: Any
) -> _results.ConvertResult:
    """Copies a checkpoint into another format (safetensors, hf, dcp or paddle) or layout."""
    given = {**keys, "source": source, "destination": destination, "to": to}
    return call("convert", _results.ConvertResult, given, progress=progress)


def devices() -> Result:
    """Lists this machine's back ends and devices."""
    return call("devices", Result, {})


def runs(**options: Any) -> Result:
    """Lists stored runs, newest first. `name`, `kind`, `mode`, `label` and `limit` select; `db` names the file."""
    return call("list_runs", Result, options)


def show_run(run: int | str, /, **options: Any) -> Result:
    """A stored run, with its job, cluster and summary."""
    return call("show_run", Result, {**options, "run": run})


def delete_runs(ids: Sequence[int], /, **options: Any) -> Result:
    """Deletes stored runs: all of them, or none if one is missing."""
    return call("delete_runs", Result, {**options, "ids": ids})


def export_runs(output: Path, /, **options: Any) -> Result:
    """Writes the runs that `runs` would list to a .csv or .json file."""
    return call("export_runs", Result, {**options, "output": output})


def merge_runs(*files: Path, **options: Any) -> Result:
    """Copies in the runs of other databases that this one lacks."""
    return call("merge_runs", Result, {**options, "files": files})
