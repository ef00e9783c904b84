"""What is fitted, and to what. Each unknown has a prior, and how far from it the truth may be."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from .descent import Problem, Term, Unknown, always
from .presets import Constant, Values
from .runs import Run, predict

Guess = tuple[Any, ...]  # the members of an Unknown, from its prior on
Cases = Sequence[tuple[Run, Sequence[Values]]]
CONTENDER = 1.12  # a layout within this factor of its sweep's best
RANKING_SHARPNESS = 3  # contenders differ by less than machines do
MEMORY_MARGIN = 0.02  # of a device, by which a run should be on its side of fitting
DEVICE_BYTES = 80 * 2**30
NOISE = 0.03  # of sim/calibrate/least_squares.cpp


def key_of(run: Run, dotted: str) -> Any:
    value: Any = run.job
    for key in dotted.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def has(dotted: str, *values: Any) -> Callable[[Run], bool]:
    return lambda run: key_of(run, dotted) in values if values else key_of(run, dotted) not in (None, False)


def above_one(dotted: str) -> Callable[[Run], bool]:
    return lambda run: (key_of(run, dotted) or 0) > 1


def both(first: Callable[[Run], bool], second: Callable[[Run], bool]) -> Callable[[Run], bool]:
    return lambda run: first(run) and second(run)


def launches(run: Run) -> bool:
    """The host can matter only without a whole-step graph, and where a block's pass is short."""
    batch, parallel = run.job["batch"], run.job["parallel"]
    elements = batch["micro"] * batch["seq"] * run.pair()[1] ** 2 / (parallel["tp"] * parallel["cp"])
    return run.job.get("cuda_graphs") != "full" and (elements < 3e11 or "moe" in run.job)


MOE = both(has("moe"), launches)
TP = above_one("parallel.tp")
SHARDED = above_one("parallel.zero")
QUANTIZED = has("precision", "fp8", "fp8-blockwise", "mxfp8", "nvfp4")
FUSED = has("attention", "flash", "fp8")
PIPELINED_MATMULS = both(TP, lambda run: key_of(run, "framework.overlap_tensor") is not False)
DISPATCH_KERNELS = has("moe.dispatcher", "deepep", "hybridep")

EAGER: Guess = (6, 0.5, always, 1)  # a norm or a rotation is half a dozen ops, some in float32
EVERY_FRAMEWORK: dict[str, Guess] = {"elementwise_traffic": (1.5, 0.4, always, 1), "straggling": (0.003, 0.8)}
TIME: dict[str, dict[str, Guess]] = {
    "dgx-a100": {
        "device.efficiency.matmul": (0.85, 0.05, always, 0, 0.95),
        "device.efficiency.attention": (0.62, 0.05, FUSED),
    },
    "dgx-h100": {
        "device.efficiency.matmul": (0.72, 0.08),
        "device.efficiency.attention": (0.58, 0.1, FUSED),
        "device.efficiency.fp8": (0.95, 0.1, has("precision", "fp8")),
        "device.efficiency.blockwise": (0.85, 0.1, has("precision", "fp8-blockwise")),
        "device.efficiency.wide_attention": (0.85, 0.1, has("model.kv_lora_rank")),
        "device.power_exponent": (0.5, 0.4, has("cluster.device.power"), 0, 1),
    },
    "dgx-b200": {
        "device.efficiency.matmul": (0.6, 0.15),
        "device.efficiency.attention": (0.48, 0.1),
        "device.efficiency.memory": (0.7, 0.15, always, 0, 0.9),
        "device.efficiency.fp8": (0.95, 0.1, has("precision", "fp8")),
        "device.efficiency.mxfp8": (0.9, 0.1, has("precision", "mxfp8")),
        "device.efficiency.nvfp4": (0.8, 0.15, has("precision", "nvfp4")),
        "device.efficiency.fp8_attention": (0.62, 0.15, has("attention", "fp8")),
        "device.burst": (0.25, 0.4, always, 0, 0.5),
        "device.early_slowdown": (0.25, 0.5),
        "device.softmax_share": (0.6, 0.3, has("model.head_dim", 64), 0, 1),
    },
    "gb200-nvl72": {
        "device.efficiency.matmul": (0.68, 0.15),
        "device.efficiency.attention": (0.54, 0.15),
        "device.host_slowdown": (1.3, 0.3, launches),
    },
    "dgx-b300": {"device.efficiency.matmul": (0.64, 0.15), "device.efficiency.attention": (0.55, 0.15)},
    "gb300-nvl72": {"device.efficiency.matmul": (0.72, 0.15), "device.efficiency.attention": (0.62, 0.15)},
    "megatron-core": EVERY_FRAMEWORK
    | {
        "elementwise_traffic": (1.5, 0.2, always, 1),
        "tensor_pipelining": (0.5, 0.4, PIPELINED_MATMULS, 0, 0.87),
        "tensor_multiprocessors": (8, 0.7, PIPELINED_MATMULS),
        "ring_multiprocessors": (12, 0.7, above_one("parallel.cp")),
        "dispatch_multiprocessors": (16, 0.5, has("moe.overlap")),
        "quantize_traffic": (1, 0.5, QUANTIZED),
        "optimizer_traffic": (1.3, 0.4, always, 1),
        "sharding_traffic": (3, 0.7, SHARDED),
        "microbatch_overhead": (2e-4, 1, above_one("parallel.pp")),
        "op_issue": (60e-6, 0.3, launches),
        "collective_issue": (200e-6, 0.4, both(TP, launches)),
        "router_issue": (2e-3, 0.5, MOE),
        "alltoall_issue": (2.5e-3, 0.5, has("moe.dispatcher", "alltoall")),
        "deepep_issue": (3e-3, 0.5, has("moe.dispatcher", "deepep")),
        "hybridep_issue": (2e-3, 0.5, both(MOE, has("moe.dispatcher", "hybridep"))),
        "overlap_issue": (1.5e-3, 0.7, both(MOE, has("moe.overlap"))),
        "expert_issue": (9e-6, 0.4, MOE),
        "count_wait": (4e-4, 0.8, MOE),
        "sort_issue": (10e-6, 0.6, has("moe.dispatcher", "alltoall")),
        "sort_aging": (1.5, 0.6, has("moe.dispatcher", "alltoall")),
        "traffic_aging": (0.3, 0.6, has("moe")),
        "dispatch_efficiency": (0.75, 0.2, DISPATCH_KERNELS, 0, 1.1),
        "dispatch_nic_efficiency": (0.9, 0.2, DISPATCH_KERNELS, 0, 1.1),
    },
    "torchtitan": {
        "elementwise_traffic": (3, 0.4, always, 1),
        "straggling": (0.01, 0.8),
        "kernel_slowdown": (1, 0.05),
        "compiled_traffic": (1.2, 0.3, has("compile"), 1),
        "quantize_traffic": (1.5, 0.5, QUANTIZED),
        "sharding_traffic": (3, 0.8),
        "portable_attention_slowdown": (1.7, 0.15),
        "tensor_pipelining": (0.5, 0.4, has("framework.overlap_tensor"), 0, 0.87),
    },
    "deepspeed": {
        "kernel_slowdown": (1, 0.05),
        "elementwise_traffic": EAGER,
        "straggling": (0.006, 0.8),
        "op_issue": (60e-6, 0.5, launches),
        "sharding_traffic": (5, 1, SHARDED),
    },
    "paddle": {"kernel_slowdown": (1, 0.05), "elementwise_traffic": EAGER, "sharding_traffic": (5, 1, SHARDED)},
    "nanotron": EVERY_FRAMEWORK
    | {
        "portable_attention_slowdown": (1.7, 0.15),
        "logit_traffic": (40, 0.5),
        "optimizer_traffic": (3, 0.5),
        "collective_issue": (200e-6, 0.5, TP),
        "pipelined_tensor_issue": (2.2e-3, 0.5, both(TP, above_one("parallel.pp"))),
        "tensor_network_latency": (3e-4, 1, has("parallel.tp", 16, 32)),
    },
    "fsdp": EVERY_FRAMEWORK
    | {
        "kernel_slowdown": (1, 0.03),
        "portable_attention_slowdown": (1.7, 0.15),
        "biased_attention_slowdown": (1.8, 0.3),
        "quantize_traffic": (1.5, 0.7, QUANTIZED),
        "logit_traffic": (15, 0.5),
        "sharding_traffic": (15, 0.7),
    },
    "megatron-lm": EVERY_FRAMEWORK
    | {
        "kernel_slowdown": (1, 0.03),
        "score_traffic": (1.2, 0.4, has("attention", "unfused"), 1),
        "logit_traffic": (40, 0.3),
        "optimizer_traffic": (2, 0.5),
        "microbatch_overhead": (5e-4, 1),
    },
    "megatron-deepspeed": {
        "score_traffic": (1.2, 0.4, has("attention", "unfused"), 1),
        "kernel_slowdown": (1, 0.03),
        # Within either source the runs ask for 3 or 4. More would only stand for the gap between the two machines.
        "data_network_slowdown": (2, 0.5, always, 1, 4),
        "collective_issue": (7e-4, 0.7, both(TP, launches)),
        "tensor_network_delay": (2e-3, 1, has("parallel.tp", 16, 32)),
    },
}
# Blackwell GPUs differ in little but power, so their shares of peak stray from their priors together.
SIBLINGS = [
    ("dgx-b200", "dgx-b300"),
    ("gb200-nvl72", "gb300-nvl72"),
    ("dgx-b200", "gb200-nvl72"),
    ("dgx-b300", "gb300-nvl72"),
]
SIBLING_SPREAD = 0.04
# Terms that fire on one source's runs alone and whose cause is unknown, with the values that turn them off.
RESIDUALS = {
    Constant("nanotron", "pipelined_tensor_issue"): 0.0,
    Constant("nanotron", "tensor_network_latency"): 0.0,
    Constant("megatron-deepspeed", "tensor_network_delay"): 0.0,
    Constant("megatron-deepspeed", "data_network_slowdown"): 1.0,
    Constant("fsdp", "biased_attention_slowdown"): 1.0,
}
MEMORY: dict[str, dict[str, Guess]] = {
    "nanotron": {
        "logit_bytes": (8, 0.5),
        "extra_activation_bytes": (6, 1),
        "cached_collective_bytes": (60, 1, TP),
        "fragmentation": (0.05, 0.7),
    },
    "megatron-core": {"fragmentation": (0.02, 0.3)},
}


def unknowns_of(table: dict[str, dict[str, Guess]]) -> list[Unknown]:
    return [Unknown(Constant(preset, key), *guess) for preset, keys in table.items() for key, guess in keys.items()]


def time_errors(cases: Cases) -> list[list[float]]:
    return [
        [math.log(each.time_s / run.time_s) for each in found]
        for (run, _), found in zip(cases, predict(cases), strict=True)
    ]


def run_terms(runs: Sequence[Run]) -> list[Term]:
    """An older source's runs share a machine, and a recent pair's a recipe, so many count for less each."""
    sources, pairs = Counter(run.source for run in runs), Counter(run.pair() for run in runs if run.recent)
    weights = [(6 / pairs[run.pair()]) ** 0.4 if run.recent else (30 / sources[run.source]) ** 0.5 for run in runs]
    return [Term([(index, min(1.2, weight))]) for index, weight in enumerate(weights)]


def ranking_terms(runs: Sequence[Run]) -> list[Term]:
    """A sweep's best layouts must also rank right."""
    sweeps = defaultdict(list)
    for index, run in enumerate(runs):
        if run.sweep and not run.recent:
            sweeps[run.sweep].append(index)
    terms = []
    for sweep in sweeps.values():
        best = min(runs[index].time_s for index in sweep)
        near = [index for index in sweep if runs[index].time_s <= best * CONTENDER]
        mean = [(index, -RANKING_SHARPNESS / 2 / len(near)) for index in near]
        terms += [Term([(index, RANKING_SHARPNESS / 2), *mean]) for index in near]
    return terms


def sibling_terms(unknowns: Sequence[Unknown]) -> list[Term]:
    places = {each.constant: place for place, each in enumerate(unknowns)}
    weight = NOISE / SIBLING_SPREAD
    return [
        Term(unknowns=[(places[Constant(one, key)], weight), (places[Constant(other, key)], -weight)])
        for one, other in SIBLINGS
        for key in ("device.efficiency.matmul", "device.efficiency.attention")
    ]


def time_problem(runs: Sequence[Run]) -> Problem:
    timed, unknowns = [run for run in runs if run.time_s], unknowns_of(TIME)
    return Problem(unknowns, timed, run_terms(timed) + ranking_terms(timed) + sibling_terms(unknowns), time_errors)


def memory_errors(cases: Cases) -> list[list[float]]:
    """Against the measured peak; for a run that ran out of memory, against what the device has."""
    errors = []
    for (run, _), found in zip(cases, predict(cases, timed=False), strict=True):
        needed = [
            each.peak_bytes / run.peak_bytes if run.peak_bytes else 1 - each.spare_bytes / DEVICE_BYTES - MEMORY_MARGIN
            for each in found
        ]
        errors.append([math.log(max(share, 0.01)) for share in needed])
    return errors


def memory_problem(runs: Sequence[Run]) -> Problem:
    own = [run for run in runs if run.job["framework"]["preset"] in MEMORY and (run.peak_bytes or not run.fits)]
    terms = [Term([(index, 1)], only_below=not run.fits) for index, run in enumerate(own)]
    return Problem(unknowns_of(MEMORY), own, terms, memory_errors)
