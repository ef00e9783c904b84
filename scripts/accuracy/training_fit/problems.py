"""What is fitted, and to what. Each unknown has a prior, and how far from it the truth may be."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from .runs import Constant, Run, Values, predict
from .solver import Problem, Term, Unknown

Guess = tuple[float, ...]  # Unknown's prior and spread, and maybe its upper and lower limits
CONTENDER = 1.12  # a layout within this factor of its sweep's best
RANKING_SHARPNESS = 3  # contenders differ by less than machines do
MEMORY_MARGIN = 0.02  # of a device, by which a run should be on its side of fitting
DEVICE_BYTES = 80 * 2**30
NO_LESS_THAN_FUSED = (math.inf, 1)

EVERY_FRAMEWORK: dict[str, Guess] = {"elementwise_traffic": (1.5, 0.4, *NO_LESS_THAN_FUSED), "straggling": (0.003, 0.8)}
TIME: dict[str, dict[str, Guess]] = {
    "dgx-a100": {"device.efficiency.matmul": (0.85, 0.05, 0.95), "device.efficiency.attention": (0.62, 0.05)},
    "dgx-h100": {"device.efficiency.matmul": (0.72, 0.08), "device.efficiency.attention": (0.58, 0.1)},
    "nanotron": EVERY_FRAMEWORK
    | {
        "portable_attention_slowdown": (1.7, 0.15),
        "logit_traffic": (40, 0.5),
        "optimizer_traffic": (3, 0.5),
        "tensor_issue": (1.5e-3, 0.5),
        "pipelined_tensor_issue": (2.2e-3, 0.5),
        "tensor_network_latency": (3e-4, 1),
    },
    "fsdp": EVERY_FRAMEWORK
    | {
        "kernel_slowdown": (1, 0.03),
        "portable_attention_slowdown": (1.7, 0.15),
        "biased_attention_slowdown": (1.8, 0.3),
        "fp8_slowdown": (1.2, 0.3),
        "logit_traffic": (15, 0.5),
        "sharding_traffic": (15, 0.7),
    },
    "megatron-lm": EVERY_FRAMEWORK
    | {
        "kernel_slowdown": (1, 0.03),
        "score_traffic": (1.2, 0.4, *NO_LESS_THAN_FUSED),
        "logit_traffic": (40, 0.3),
        "optimizer_traffic": (2, 0.5),
        "microbatch_overhead": (5e-4, 1),
    },
    "megatron-deepspeed": {
        "score_traffic": (1.2, 0.4, *NO_LESS_THAN_FUSED),
        "kernel_slowdown": (1, 0.03),
        # Within either source the runs ask for 3 or 4. More would only stand for the gap between the two machines.
        "data_network_slowdown": (2, 0.5, 4),
        "tensor_issue": (4e-3, 0.7),
        "tensor_network_delay": (2e-3, 1),
    },
    "megatron-core": EVERY_FRAMEWORK
    | {"tensor_pipelining": (0.4, 0.7, 0.85), "fp8_slowdown": (1.1, 0.2), "microbatch_overhead": (2e-4, 1)},
}
MEMORY: dict[str, dict[str, Guess]] = {
    "nanotron": {
        "logit_bytes": (8, 0.5),
        "extra_activation_bytes": (6, 1),
        "cached_collective_bytes": (60, 1),
        "fragmentation": (0.05, 0.7),
    }
}


def unknowns_of(table: dict[str, dict[str, Guess]]) -> list[Unknown]:
    return [Unknown(Constant(preset, key), *guess) for preset, keys in table.items() for key, guess in keys.items()]


def time_errors(runs: Sequence[Run], values: Values) -> list[float]:
    return [
        math.log(prediction.time_s / run.time_s) for run, prediction in zip(runs, predict(runs, values), strict=True)
    ]


def time_terms(runs: Sequence[Run]) -> list[Term]:
    """A source's runs share a machine, so many count for less each. A sweep's best layouts must also rank right."""
    counts = Counter(run.source for run in runs)
    terms = [Term(min(1.5, math.sqrt(40 / counts[run.source])), [(index, 1)]) for index, run in enumerate(runs)]
    sweeps = defaultdict(list)
    for index, run in enumerate(runs):
        if run.sweep:
            sweeps[run.sweep].append(index)
    for sweep in sweeps.values():
        best = min(runs[index].time_s for index in sweep)
        near = [index for index in sweep if runs[index].time_s <= best * CONTENDER]
        mean = [(index, -RANKING_SHARPNESS / len(near)) for index in near]
        terms += [Term(0.5, [(index, RANKING_SHARPNESS), *mean]) for index in near]
    return terms


def memory_errors(runs: Sequence[Run], values: Values) -> list[float]:
    """Against the measured peak; for a run that ran out of memory, against what the device has."""
    errors = []
    for run, prediction in zip(runs, predict(runs, values, timed=False), strict=True):
        needed = 1 - prediction.spare_bytes / DEVICE_BYTES - MEMORY_MARGIN
        errors.append(math.log(prediction.peak_bytes / run.peak_bytes if run.peak_bytes else needed))
    return errors


def memory_terms(runs: Sequence[Run]) -> list[Term]:
    return [Term(1, [(index, 1)], 0 if run.fits else -1) for index, run in enumerate(runs)]


TIME_PROBLEM = Problem(unknowns_of(TIME), time_errors, time_terms)
MEMORY_PROBLEM = Problem(unknowns_of(MEMORY), memory_errors, memory_terms)


def runs_of(problem: Problem, runs: Sequence[Run]) -> list[Run]:
    if problem is TIME_PROBLEM:
        return [run for run in runs if run.time_s]
    return [run for run in runs if run.job["framework"] in MEMORY and (run.peak_bytes or not run.fits)]
