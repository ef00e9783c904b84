"""Holds the simulator and `regress` against the real executor on the test bed, and the executor against DTensor.

Give the parts to run, or none for all: predictions, faults, reruns, dtensor, training, experts. Each rewrites its own
figures.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from page import Point, error_cells, plot, replace_figures, table

Job = dict[str, Any]
PROGRAM = "build/bin/meshwright"
NOT_ALLOWED = 77
ROUNDS = 3
STRATEGIES = ["direct", "collectives", "paddle"]
BEDS = {
    "4 hosts": (4, []),
    "8 hosts": (8, ["--hosts", "8"]),
    "2 switches of 2 hosts, 200 Mbit/s up": (4, ["--hosts-per-switch", "2"]),
    "4 hosts of 2 ranks": (8, ["--ranks-per-host", "2"]),
}


def output_of(command: Sequence[str], statuses: Sequence[int] = (0,)) -> Any:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == NOT_ALLOWED:
        print("Skipped:", done.stderr.strip())
        sys.exit(0)
    if done.returncode not in statuses:
        sys.exit(f"{' '.join(command)} ended with {done.returncode}:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout)


def on_bed(bed: Sequence[str], *words: str, statuses: Sequence[int] = (0,)) -> Any:
    return output_of(["scripts/testbed.sh", *bed, "--", PROGRAM, *words, "--backend", "cpu", "--json"], statuses)


def regress(bed: Sequence[str], suite: Mapping[str, Any], *options: str) -> list[Any]:
    path = Path(os.environ["XDG_DATA_HOME"], "suite.json")
    path.write_text(json.dumps(suite))
    return list(on_bed(bed, "regress", str(path), *options, statuses=(0, 1))["verdicts"])


def time_jobs(bed: Sequence[str], jobs: Mapping[str, Job], steps: int) -> dict[str, Point]:
    suite = {"attempts": 1, "jobs": [{"name": name, **job} for name, job in jobs.items()]}
    verdicts = regress(bed, suite, "--iters", str(steps), "--no-store")
    return {verdict["job"]: Point(verdict["measured_s"], verdict["expected_s"]) for verdict in verdicts}


def median_of_rounds(bed: Sequence[str], jobs: Mapping[str, Job]) -> dict[str, Point]:
    """TCP can keep one pace for all the steps of a run, so one plan's runs differ by more than its steps do."""
    rounds = [time_jobs(bed, jobs, steps=5) for _ in range(ROUNDS)]
    return {name: sorted(times[name] for times in rounds)[ROUNDS // 2] for name in rounds[0]}


def unseen_jobs(ranks: int) -> dict[str, Job]:
    """Calibration runs no reshard, pipeline or reduce, and its collectives have other sizes."""
    grid, half = f"2x{ranks // 2}", ranks // 2
    sides: dict[str, Job] = {
        "S0 to R": {"mesh": ranks, "src": "S0", "dst": "R"},
        "S0 to S1": {"mesh": ranks, "src": "S0", "dst": "S1", "shape": [2400, 800 * ranks // 4 + 800]},
        "P to S1": {"mesh": ranks, "src": "P", "dst": "S1"},
        "S0,S1 to S1,S0": {"mesh": grid, "src": "S0,S1", "dst": "S1,S0", "shape": [1600, 1600]},
        "P,S0 to S1,R": {"mesh": grid, "src": "P,S0", "dst": "S1,R"},
        "S0 to R on other ranks": {
            "src": {"mesh": list(range(half)), "placements": "S0"},
            "dst": {"mesh": list(range(half, ranks)), "placements": "R"},
            "shape": [800, 800],
        },
    }
    jobs = {
        f"reshard {name}/{strategy}": {"kind": "reshard", "shape": [1200, 1000], "strategy": strategy, **job}
        for name, job in sides.items()
        for strategy in STRATEGIES
    }
    sizes = {"all_reduce": 3, "all_gather": 7, "reduce_scatter": 6, "all_to_all": 5, "broadcast": 2.5, "reduce": 3}
    jobs |= {f"collective {op}": {"op": op, "ranks": ranks, "bytes": f"{size}MB"} for op, size in sizes.items()}
    for schedule, kilobytes in {"gpipe": 500, "1f1b": 250, "zb-h1": 400, "interleaved": 100}.items():
        jobs[f"pipeline {schedule}"] = {
            "kind": "pipeline",
            "stages": ranks,
            "microbatches": 8,
            "schedule": schedule,
            "activation_bytes": f"{kilobytes}kB",
            "times": {"forward": "5ms", "backward_input": "5ms", "backward_weight": "3ms"},
        }
    return jobs


def strategy_picks(times: Mapping[str, Point]) -> list[bool]:
    """For each two strategies of a reshard that differ by more than 10%, whether the faster was predicted faster."""
    pairs = [
        (times[a], times[b])
        for a, b in itertools.combinations(times, 2)
        if a.startswith("reshard") and a.split("/")[0] == b.split("/")[0]
    ]
    ordered = [sorted(pair) for pair in pairs]
    return [fast.predicted < slow.predicted for fast, slow in ordered if slow.measured > 1.1 * fast.measured]


def predictions() -> None:
    by_bed: dict[str, dict[str, Point]] = {}
    for name, (ranks, bed) in BEDS.items():
        on_bed(bed, "calibrate", "--no-kernels", "--seconds", "40")
        by_bed[name] = median_of_rounds(bed, unseen_jobs(ranks))
        for job, (measured, predicted) in by_bed[name].items():
            print(f"{name}: {job:46}{measured * 1e3:7.1f} ms{predicted / measured - 1:+8.1%}", file=sys.stderr)

    def row(label: str, beds: Sequence[Mapping[str, Point]]) -> list[str]:
        picks = [pick for times in beds for pick in strategy_picks(times)]
        points = [point for times in beds for point in times.values()]
        return [label, *error_cells(points), f"{sum(picks)} of {len(picks)}" if picks else ""]

    kinds = {
        kind: [{job: point for job, point in times.items() if job.startswith(kind)} for times in by_bed.values()]
        for kind in ("reshard", "collective", "pipeline")
    }
    rows = [row(name, [times]) for name, times in by_bed.items()]
    rows += [row(f"{kind}s", beds) for kind, beds in kinds.items()]
    rows.append(row("**all**", list(by_bed.values())))
    replace_figures("testbed-predictions", table(["Jobs", "Count", "Median", "p90", "Faster strategy picked"], rows))
    series = {kind: [point for times in beds for point in times.values()] for kind, beds in kinds.items()}
    plot(Path("docs/images/testbed.svg"), "The executor on the test bed", series)


def nightly_suite() -> Job:
    model = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 128}
    model |= {"num_attention_heads": 4, "vocab_size": 256}
    training = {"model": model, "precision": "fp32", "batch": {"global": 16, "micro": 4, "seq": 512}}
    return {
        "jobs": [
            {"name": "links", "kind": "links", "bytes": "1MiB"},
            {"name": "gradients", "op": "all_reduce", "bytes": "1MiB"},
            {"name": "training", "kind": "train", "parallel": {"dp": 4}, **training},
        ]
    }


def failures(*bed: str) -> list[Any]:
    failed = [verdict for verdict in regress(bed, nightly_suite(), "--baseline", "sound") if not verdict["passed"]]
    for verdict in failed:
        print(*bed, f"{verdict['job']}: {verdict['note']}", file=sys.stderr)
    return failed


def faults() -> None:
    def named(verdicts: Sequence[Any], job: str, key: str) -> str:
        return ", ".join(f"{key} {verdict[key]}" for verdict in verdicts if verdict["job"] == job) or "nothing"

    regress([], nightly_suite(), "--label", "sound")
    rows = [
        ["host2's link halved", "links", named(failures("--slow-host", "2"), "links", "host")],
        ["rank 1 slowed", "training", named(failures("--slow-rank", "1"), "training", "rank")],
    ]
    replace_figures("testbed-faults", table(["Fault", "Job", "It fails, and names"], rows))


def reruns() -> None:
    count = 20
    regress([], nightly_suite(), "--label", "sound")
    alarms = sum(bool(failures()) for _ in range(count))
    replace_figures("testbed-reruns", f"False alarms in {count} unchanged reruns: {alarms}.\n")


def in_peers_environment(code: str) -> str:
    command = ["bash", "-c", 'source scripts/common.sh && peers_environment && python3 -c "$0"', code]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def beside_dtensor() -> None:
    shape, steps = [1024, 2048], 5
    cases = [([4], "S0", "R"), ([4], "S0", "S1"), ([4], "P", "R"), ([4], "P", "S0")]
    cases += [([2, 2], "S0,S1", "S1,S0"), ([2, 2], "S0,R", "R,S0"), ([2, 2], "S0,S0", "S1,S1")]
    cases += [([2, 2], "P,S0", "S1,R"), ([2, 2], "P,P", "S0,S1")]
    python = in_peers_environment("import sys; print(sys.executable)")
    peer = [python, "tests/bench/dtensor_launched.py", json.dumps({"shape": shape, "steps": steps, "cases": cases})]
    theirs = output_of(["scripts/testbed.sh", "--", *peer])
    on_bed([], "calibrate", "--no-kernels")
    jobs = {
        f"{src} to {dst}": {"shape": shape, "mesh": "x".join(map(str, mesh)), "src": src, "dst": dst}
        for mesh, src, dst in cases
    }
    rows, two_axes = [], []
    for (name, (ours, _)), seconds in zip(time_jobs([], jobs, steps).items(), theirs, strict=True):
        rows.append([name, f"{ours * 1e3:.0f} ms", f"{seconds * 1e3:.0f} ms", f"{seconds / ours:.2f}"])
        two_axes += [seconds / ours] if "," in name else []
    rows.append(["**two axes**, geometric mean", "", "", f"{statistics.geometric_mean(two_axes):.2f}"])
    replace_figures("testbed-dtensor", table(["8 MiB on 4 hosts", "meshwright", "DTensor", "Speed-up"], rows))


def real_training() -> None:
    weights = in_peers_environment(
        "from huggingface_hub import snapshot_download as get;"
        "print(get('HuggingFaceTB/SmolLM2-135M-Instruct', allow_patterns=['config.json', 'model*.safetensors*']))"
    )
    output_of([PROGRAM, "calibrate", "--backend", "cpu", "--json"])
    rows = []
    for ranks, layout in [(1, "dp=1"), (2, "dp=2"), (2, "pp=2")]:
        job = [f"model={weights}", f"data.weights={weights}", "precision=fp32", f"parallel.{layout}"]
        job += ["batch={global: 2, micro: 1, seq: 256}", "--iters", "3", "--backend", "cpu", "--no-store", "--json"]
        run = output_of([PROGRAM, "run", *job])
        measured, predicted = run["time_s"], run["predicted_time_s"]
        times = [f"{measured:.2f} s", f"{predicted:.2f} s", f"{predicted / measured - 1:+.1%}"]
        rows.append([f"{ranks} ({layout})", *times, f"{run['planned_bytes'] / run['allocated_bytes'] - 1:+.2%}"])
    replace_figures("testbed-training", table(["Ranks", "Step", "Predicted", "Error", "Planned peak's error"], rows))


def experts_and_context() -> None:
    """Two hosts, so that each rank has a core."""
    bed = ["--hosts", "2"]
    on_bed(bed, "calibrate")
    sizes: Job = {"num_hidden_layers": 2, "hidden_size": 384, "num_attention_heads": 6, "head_dim": 64}
    sizes |= {"num_key_value_heads": 2, "intermediate_size": 1024, "vocab_size": 4096}
    moe = sizes | {"model_type": "qwen3_moe", "num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 512}
    jobs: dict[str, Job] = {
        "MoE, ep 2": {
            "model": moe,
            "batch": {"global": 4, "seq": 512},
            "parallel": {"dp": 2, "ep": 2},
            "moe": {"routing": "balanced"},
        }
    }
    for comm in ("ring", "all_gather", "all_to_all"):
        jobs[f"4,096 tokens, cp 2, {comm}"] = {
            "model": sizes | {"model_type": "llama"},
            "batch": {"global": 1, "seq": 4096},
            "parallel": {"cp": 2, "cp_comm": comm},
        }
    times = time_jobs(bed, {name: {"kind": "train", "precision": "fp32", **job} for name, job in jobs.items()}, steps=3)
    rows = [[name, f"{real:.2f} s", f"{told:.2f} s", f"{told / real - 1:+.1%}"] for name, (real, told) in times.items()]
    replace_figures("testbed-experts", table(["Job", "Step", "Predicted", "Error"], rows))


def main() -> None:
    parts = {
        "predictions": predictions,
        "faults": faults,
        "reruns": reruns,
        "dtensor": beside_dtensor,
        "training": real_training,
        "experts": experts_and_context,
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    os.environ.pop("MESHWRIGHT_DB", None)
    for name in sys.argv[1:] or parts:
        # The user's own calibration and runs are neither read nor replaced.
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_DATA_HOME"] = folder
            parts[name]()


if __name__ == "__main__":
    main()
