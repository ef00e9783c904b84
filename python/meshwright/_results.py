"""The results of each request: their tables and pictures."""

import html
from collections.abc import Iterator
from typing import Any

from meshwright import _keys, _pictures
from meshwright._result import Record, scalars

_MOST_BARS = 16
_STEP_PARTS = ("compute", "bubble", "optimizer", "framework", "dp", "tp", "pp", "cp", "ep")  # each keeps its colour


class PlanResult(_keys.PlanKeys):
    """A verified plan: `plan_hash`, `ranks`, `recv_bytes`, and the keys of the job's kind."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._text)}</pre>"


class SimResult(_keys.SimKeys):
    """A prediction: `time_s`, `bottleneck`, and for training `fits`, `mfu`, `breakdown` and `stage_memory`."""

    def _rows(self) -> list[dict[str, Any]]:
        rows = super()._rows()
        if remedy := self._keys.get("remedy"):
            rows[0]["remedy"] = " ".join(remedy["changes"])
        return rows

    def _figures(self) -> str:
        keys = self._keys
        jobs = {"step": keys}
        if other := keys.get("vs"):
            jobs[", ".join(other["changes"])] = other
        if "breakdown" not in keys:
            paths = {name: job["critical_path"]["parts"] for name, job in jobs.items()}
            return _pictures.bars("On the critical path", "_s", paths)
        stages = keys["stage_memory"]
        shown = sorted({*range(0, len(stages), -(-len(stages) // _MOST_BARS)), keys["fullest_stage"]})
        capacity = sum(stages[keys["fullest_stage"]].values()) + keys["spare_bytes"]
        steps = {
            name: dict.fromkeys(_STEP_PARTS, 0.0) | job["breakdown"] for name, job in jobs.items() if "breakdown" in job
        }
        return _pictures.bars("Where a rank's step goes", "_s", steps) + _pictures.bars(
            "Memory at the peak", "bytes", {f"stage {index}": stages[index] for index in shown}, capacity
        )


class SweepResult(_keys.SweepKeys):
    """`rows` has a record for each combination. One that cannot be planned has `valid` off, and its `reason`."""

    def __len__(self) -> int:
        return len(self._keys["rows"])

    def __iter__(self) -> Iterator[Record]:
        return iter(self.rows)

    def _rows(self) -> list[dict[str, Any]]:
        return [{key: row.get(key) for key in self._keys["columns"]} for row in self._keys["rows"]]

    def _figures(self) -> str:
        varied = self._keys["columns"][: self._keys["columns"].index("valid")]
        usable = sorted((row for row in self.rows if row.valid and row.get("fits", True)), key=lambda row: row.time_s)
        rows = {", ".join(f"{key}={row[key]}" for key in varied): {"": row.time_s} for row in usable[:_MOST_BARS]}
        return _pictures.bars("The fastest that fit", "_s", rows)


class SearchResult(_keys.SearchKeys):
    """`best` has the layouts that fit, fastest first. Each one's `job` is ready for `sim` and `export`."""

    def _rows(self) -> list[dict[str, Any]]:
        return [{**row["layout"], **scalars(row)} for row in self._keys.get("measured") or self._keys["best"]]

    def _figures(self) -> str:
        rows = {row["name"]: {"": row["time_s"]} for row in self._keys["best"][:_MOST_BARS]}
        return _pictures.bars("Step time", "_s", rows)


class RunResult(_keys.RunKeys):
    """A real run: `time_s` beside `predicted_time_s`, `check`, and `run_id` for `compare`."""

    def _figures(self) -> str:
        rows = {"predicted": {"": self.predicted_time_s}, "measured": {"": self.time_s}}
        return _pictures.bars("Step time", "_s", rows)


class ExportResult(_keys.ExportKeys):
    """`text` is the file for the framework, and `notes` says what you must still supply."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>" + "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)


class CompareResult(_keys.CompareKeys):
    """How a second run differs from a first. `cause` gives the likeliest reason."""

    def _rows(self) -> list[dict[str, Any]]:
        if "kinds" not in self._keys:
            return super()._rows()
        return [
            {"name": row["name"], "first_s": row["first"]["own_s"], "second_s": row["second"]["own_s"]}
            for row in self._keys["kinds"]
        ]

    def _figures(self) -> str:
        return f"<p>{html.escape(self._keys.get('cause', ''))}</p>"


class RegressResult(_keys.RegressKeys):
    """`passed`, and `verdicts` for each job."""


class CalibrateResult(_keys.CalibrateKeys):
    """What was fitted, and the errors before and after."""


class ConvertResult(_keys.ConvertKeys):
    """What was written, and what was left out."""


class InspectResult(_keys.InspectKeys):
    """A checkpoint's `tensors`, `files` and `faults`."""
