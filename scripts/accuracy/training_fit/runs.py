"""The published training runs, and what the simulator says of them under trial constants."""

import copy
import csv
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
MEASUREMENTS = Path("data/measurements/training-steps.csv")
PREDICTOR = "build/bin/predict_steps"
# A preset that builds on another takes the constants that it does not set itself.
BASES = {"aws-p5": "dgx-h100", "dgx-h200": "dgx-h100", "dgx-a100-40g": "dgx-a100", "megatron-deepspeed": "megatron-lm"}


class Run(NamedTuple):
    source: str
    sweep: str
    fits: bool
    time_s: float  # these two are 0 where they were not measured
    peak_bytes: int
    job: Json

    def model_size(self) -> int:
        model = self.job["model"]
        layers, width = (
            model.get(a) or model[b] for a, b in [("n_layer", "num_hidden_layers"), ("n_embd", "hidden_size")]
        )
        return int(layers * width**2)

    def presets(self) -> list[str]:
        """Those that its constants come from, bases first."""
        own = [self.job["cluster"]["preset"], self.job["framework"]]
        return [BASES[name] for name in own if name in BASES] + own


class Constant(NamedTuple):
    preset: str
    key: str  # a cluster's begin with "device."


class Prediction(NamedTuple):
    time_s: float
    peak_bytes: int
    spare_bytes: int


Values = Mapping[Constant, float]


def set_key(job: Json, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        job = job.setdefault(parent, {})
    job[last] = value


def read_runs() -> list[Run]:
    """After the five columns of a Run, each column is a key of the job."""
    runs = []
    with MEASUREMENTS.open(newline="") as file:
        for row in csv.DictReader(file):
            source, sweep, fits, time_s, peak = (row.pop(key) for key in list(row)[:5])
            job: Json = {"kind": "train"}
            for key, text in row.items():
                if text:
                    set_key(job, key, json.loads(text) if text.isdigit() or text in ("true", "false") else text)
            runs.append(Run(source, sweep, fits == "true", float(time_s or 0), int(peak or 0), job))
    return runs


def job_with(run: Run, values: Values) -> Json:
    job = copy.deepcopy(run.job)
    job["framework"] = {"preset": job["framework"]}
    for preset in run.presets():
        for (owner, key), value in values.items():
            if owner == preset:
                set_key(job["cluster" if key.startswith("device.") else "framework"], key, value)
    return job


known: dict[str, Prediction] = {}


def predict_lines(lines: Sequence[str]) -> None:
    answers = subprocess.run([PREDICTOR], input="".join(lines), stdout=subprocess.PIPE, text=True, check=True).stdout
    for line, answer in zip(lines, answers.splitlines(), strict=True):
        time_s, peak, spare = answer.split()
        known[line] = Prediction(float(time_s), int(peak), int(spare))


def predict(runs: Sequence[Run], values: Values, timed: bool = True) -> list[Prediction]:
    lines = [f"{'' if timed and run.time_s else 'memory '}{json.dumps(job_with(run, values))}\n" for run in runs]
    fresh = sorted(set(lines) - known.keys())
    workers = min(len(os.sched_getaffinity(0)), len(fresh))
    if fresh:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(predict_lines, [fresh[start::workers] for start in range(workers)]))
    return [known[line] for line in lines]
