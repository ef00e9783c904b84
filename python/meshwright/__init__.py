"""Plans, predicts and runs distributed training jobs.

    import meshwright as mw

    result = mw.sim("llama-70b", parallel={"tp": 4, "dp": 16})
    result.time_s, result.fits

A job is an example's name, a path or a dict, and keywords merge into it. Calls release the GIL, and Ctrl-C cancels
them. `meshwright.torch` describes any `nn.Module` and moves live tensors.
"""

from meshwright._errors import InputError, RunError
from meshwright._native import core as _core
from meshwright._requests import (
    calibrate,
    compare,
    convert,
    delete_runs,
    devices,
    export,
    export_runs,
    import_job,
    import_runs,
    inspect,
    merge_runs,
    plan,
    regress,
    run,
    runs,
    search,
    show_run,
    sim,
    sweep,
)
from meshwright._result import Record, Result
from meshwright._results import (
    CalibrateResult,
    CompareResult,
    ConvertResult,
    ExportResult,
    InspectResult,
    PlanResult,
    RegressResult,
    RunResult,
    SearchResult,
    SimResult,
    SweepResult,
)

__version__: str = _core.version()

__all__ = [
    "CalibrateResult",
    "CompareResult",
    "ConvertResult",
    "ExportResult",
    "InputError",
    "InspectResult",
    "PlanResult",
    "Record",
    "RegressResult",
    "Result",
    "RunError",
    "RunResult",
    "SearchResult",
    "SimResult",
    "SweepResult",
    "calibrate",
    "compare",
    "convert",
    "delete_runs",
    "devices",
    "export",
    "export_runs",
    "import_job",
    "import_runs",
    "inspect",
    "merge_runs",
    "plan",
    "regress",
    "run",
    "runs",
    "search",
    "show_run",
    "sim",
    "sweep",
]
