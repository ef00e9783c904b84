"""Turns the errors on runs left out of the fit into the table that the ranges of an answer come from."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from .runs import Json, Prediction, Run, traits_of

ERRORS = Path("data/measurements/errors.yaml")
SHARE = 0.9
PRIOR_PAIRS = 1.5  # a class of few pairs leans on all runs with or without experts, as if it had this many more
LEAST_HEADROOM = 0.02
LEAST_RUNS = 5
RIVAL = 1.25  # a layout predicted within this factor of a sweep's winner
Results = Sequence[tuple[Run, Prediction]]
Class = tuple[str, str, bool, bool]


def quantile(samples: Sequence[tuple[Run, float]]) -> float:
    """Runs of one model on one GPU err alike, so many count for less each."""
    counts = Counter(run.pair() for run, _ in samples)
    weighted = sorted((value, counts[run.pair()] ** -0.5) for run, value in samples)
    left = SHARE * sum(weight for _, weight in weighted)
    for value, weight in weighted:
        left -= weight
        if left <= 0:
            return value
    return weighted[-1][0]


def class_of(traits: Json) -> Class:
    return traits["framework"], traits["generation"], traits["moe"], "LoRA" in traits["features"]


def time_classes(results: Results) -> dict[Class, Json]:
    timed = [(run, abs(math.log(prediction.time_s / run.time_s))) for run, prediction in results if run.time_s]
    traits = traits_of([run for run, _ in timed])
    classes = {}
    for key in sorted(set(map(class_of, traits))):
        members = [(sample, each) for sample, each in zip(timed, traits, strict=True) if class_of(each) == key]
        pooled = quantile([sample for sample, each in zip(timed, traits, strict=True) if each["moe"] == key[2]])
        pairs = len({run.pair() for (run, _), _ in members})
        error = (pairs * quantile([sample for sample, _ in members]) + PRIOR_PAIRS * pooled) / (pairs + PRIOR_PAIRS)
        features = sorted({feature for _, each in members for feature in each["features"]})
        classes[key] = members[0][1] | {
            "features": features,
            "runs": len(members),
            "error": round(math.expm1(error), 3),
        }
    return classes


def memory_classes(results: Results) -> list[Json]:
    """Headroom goes by runs that nearly fill the device: an allocator with room to spare takes more than it needs."""
    excess, when_full = defaultdict(list), defaultdict(list)
    for run, prediction in results:
        if run.peak_bytes:
            framework, sample = run.job["framework"]["preset"], (run, math.log(run.peak_bytes / prediction.peak_bytes))
            excess[framework].append(sample)
            if prediction.spare_bytes < prediction.peak_bytes / 3:
                when_full[framework].append(sample)
    rows = []
    for framework, samples in sorted(excess.items()):
        error = math.expm1(quantile([(run, abs(value)) for run, value in samples]))
        headroom = math.expm1(quantile(when_full[framework] if len(when_full[framework]) >= LEAST_RUNS else samples))
        if len(samples) >= LEAST_RUNS:
            rows.append(
                {"framework": framework, "error": round(error, 3), "headroom": round(max(headroom, LEAST_HEADROOM), 3)}
            )
    return rows


def time_errors_of(runs: Sequence[Run], classes: dict[Class, Json]) -> list[float]:
    return [classes[class_of(traits)]["error"] for traits in traits_of(runs)]


def leads(results: Results) -> list[tuple[Run, float, float]]:
    """For each rival of a sweep's predicted winner: its time over the winner's, predicted and measured."""
    sweeps = defaultdict(list)
    for run, prediction in results:
        if run.sweep and run.time_s:
            sweeps[run.sweep].append((prediction.time_s, run))
    found = []
    for sweep in sweeps.values():
        (best_s, winner), *others = sorted(sweep, key=lambda each: each[0])
        found += [
            (run, time_s / best_s, run.time_s / winner.time_s) for time_s, run in others if time_s <= RIVAL * best_s
        ]
    return found


def lead_share(results: Results, classes: dict[Class, Json]) -> float:
    rivals = leads(results)
    errors = time_errors_of([run for run, _, _ in rivals], classes)
    return statistics.median(abs(ours / theirs - 1) / e for (_, ours, theirs), e in zip(rivals, errors, strict=True))


def write_errors(results: Results, classes: dict[Class, Json]) -> None:
    def listed(rows: Iterable[Json]) -> str:
        return "".join(f"  - {json.dumps(row)}\n" for row in rows)

    ERRORS.write_text(
        "# Written by `./dev accuracy training`, from left-out runs. model/training/uncertainty.cpp reads it.\n"
        f"time:\n{listed(classes.values())}memory:\n{listed(memory_classes(results))}"
        f"lead_share: {lead_share(results, classes):.2f}\n"
    )
