"""The published training runs, and what the simulator says of them under trial constants."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from page import ask

from .presets import Constant, Values, takes

Json = dict[str, Any]
OLDER, RECENT = Path("data/measurements/training-steps.csv"), Path("data/measurements/recent-steps.csv")
SAME_GPU = {"aws-p5": "dgx-h100", "dgx-a100-40g": "dgx-a100"}
SAME_MODEL = {"deepseek-v3": ("deepseek_v3", 7168)}


class Run(NamedTuple):
    source: str  # for recent runs, a group of like jobs from several publishers
    sweep: str
    fits: bool
    time_s: float  # these two are 0 where they were not measured
    peak_bytes: int
    job: Json
    recent: bool

    def pair(self) -> tuple[str, int, str]:
        """Its model, at any depth, and its GPU."""
        model, cluster = self.job["model"], self.job["cluster"]["preset"]
        if isinstance(model, str):
            return *SAME_MODEL[model], SAME_GPU.get(cluster, cluster)
        return model["model_type"], model.get("n_embd") or model["hidden_size"], SAME_GPU.get(cluster, cluster)

    def recipe(self) -> str:
        """A recent job, but for its number of replicas and microbatches, and its release's month."""
        if not self.recent:
            return json.dumps(self.job)
        job = self.job
        return json.dumps(
            job
            | {"framework": job["framework"] | {"release": job["framework"].get("release", "")[:4]}}
            | {"batch": job["batch"] | {"global": 0}, "parallel": job["parallel"] | {"dp": job["parallel"]["dp"] > 1}}
        )

    def takes(self, constant: Constant) -> bool:
        return takes(self.job[constant.section]["preset"], constant)


class Prediction(NamedTuple):
    time_s: float = 0
    peak_bytes: int = 0
    spare_bytes: int = 0


def set_key(job: Json, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        job = job.setdefault(parent, {})
    job[last] = value


def read_file(path: Path) -> list[Run]:
    """After the first five columns of a Run, each column is a key of the job."""
    runs = []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            source, sweep, fits, time_s, peak = (row.pop(key) for key in list(row)[:5])
            job: Json = {"kind": "train"}
            for key, text in row.items():
                if text:
                    typed = text.isdigit() or text in ("true", "false", "null") or text.startswith("[")
                    set_key(job, "framework.preset" if key == "framework" else key, json.loads(text) if typed else text)
            runs.append(Run(source, sweep, fits == "true", float(time_s or 0), int(peak or 0), job, path == RECENT))
    return runs


def read_runs() -> list[Run]:
    return read_file(RECENT) + read_file(OLDER)


def keys_for(run: Run, values: Values) -> Json:
    keys: Json = {}
    for constant, value in values.items():
        if run.takes(constant):
            set_key(keys, f"{constant.section}.{constant.key}", value)
    return keys


known: dict[str, Any] = {}


def answers(cases: Sequence[tuple[Run, Sequence[Values]]], timed: bool, quick: bool) -> list[Any]:
    requests = [
        {
            "do": "predict_steps",
            "job": run.job,
            "variants": [keys_for(run, values) for values in variants],
            "timed": timed and run.time_s > 0,
            "quick": quick,
        }
        for run, variants in cases
    ]
    lines = [json.dumps(request) for request in requests]
    fresh = {line: request for line, request in zip(lines, requests, strict=True) if line not in known}
    known.update(zip(fresh, ask(list(fresh.values())), strict=True))
    return [known[line] for line in lines]


def predict(
    cases: Sequence[tuple[Run, Sequence[Values]]], timed: bool = True, quick: bool = True
) -> list[list[Prediction]]:
    """Each run under each of its sets of constants. A quick prediction has either the time or the memory."""
    return [[Prediction(**each) for each in answer["predictions"]] for answer in answers(cases, timed, quick)]


def traits_of(runs: Sequence[Run]) -> list[Json]:
    """As model/training/uncertainty.h describes each."""
    return [answer["traits"] for answer in answers([(run, []) for run in runs], timed=False, quick=True)]
