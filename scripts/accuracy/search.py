"""Where the layouts that Meta and NVIDIA published land in our rankings."""

import itertools
import math
from typing import Any

from page import meshwright, replace_figures, table
from training_fit.runs import Run, read_runs

JOB = ["model=llama-3.1-405b", "cluster=dgx-h100", "gpus=16384", "batch.global=2048", "batch.seq=8192"]
DEGREES = ["parallel.tp=8", "parallel.pp=16", "parallel.cp=1"]
PUBLISHED = [*DEGREES, "batch.micro=1", "parallel.zero=1", "parallel.sequence_parallel=true", "pipeline.chunks=8"]
PUBLISHED_MFU = 0.41
LONGEST_LIST = 2048
MOE_MODELS = {"Qwen3-235B": ("qwen3_moe", 4096), "DeepSeek-V3": ("deepseek_v3", 7168)}
MOE_CLUSTERS = {"H100": "dgx-h100", "GB200": "gb200-nvl72"}


def ranked_until(time_s: float) -> Any:
    """A search whose list reaches past that time, if one of a bearable length does."""
    top = 128
    while (found := meshwright("search", *JOB, "--top", str(top)))["best"][-1]["time_s"] < time_s:
        if top >= LONGEST_LIST or len(found["best"]) < top:
            break
        top *= 4
    return found


def llama_figures() -> str:
    published = meshwright("sim", *JOB, *PUBLISHED)
    found = ranked_until(published["time_s"])
    alike = meshwright("search", *JOB, *DEGREES, "--top", "1")["best"][0]

    def row(name: str, layout: Any) -> list[str]:
        ahead = sum(other["time_s"] < layout["time_s"] for other in found["best"])
        place = f"past {ahead:,}" if ahead == len(found["best"]) else f"{ahead + 1:,}"
        fits = "" if layout.get("fits", True) else ", does not fit"
        figures = [f"{layout['time_s']:.2f} s", f"{layout['mfu']:.1%}", f"{layout['peak_bytes'] / 2**30:.1f} GiB{fits}"]
        return [name, place, *figures]

    rows = [
        row(f"Our winner: {found['best'][0]['name']}", found["best"][0]),
        row(f"The best with Meta's degrees: {alike['name']}", alike),
        row("Meta's layout", published),
    ]
    return (
        table(["Layout", f"Place of {found['layouts']:,}", "Step", "MFU", "Peak"], rows)
        + f"\nWe predict {published['mfu']:.1%} MFU for Meta's layout, against the published {PUBLISHED_MFU:.0%}. "
        + f"It is {published['time_s'] / found['best'][0]['time_s'] - 1:.1%} behind our winner.\n"
    )


def fastest_published(model: tuple[str, int], cluster: str) -> Run:
    """Megatron's, in tokens a second on each GPU, at a sequence of 4,096."""
    runs = [run for run in read_runs() if run.pair() == (*model, cluster) and run.source.startswith("megatron moe")]
    runs = [run for run in runs if run.time_s and run.job["batch"]["seq"] == 4096]
    return max(runs, key=lambda run: run.job["batch"]["global"] / gpus_of(run) / run.time_s)


def gpus_of(run: Run) -> int:
    return int(math.prod(run.job["parallel"][axis] for axis in ("dp", "tp", "pp", "cp")))


def layout_text(job: Any) -> str:
    degrees = [f"{axis} {job['parallel'][axis]}" for axis in ("tp", "pp", "cp", "ep") if job["parallel"][axis] > 1]
    chunks, recompute = job.get("pipeline", {}).get("chunks", 1), job["recompute"]
    parts = [*degrees, f"micro {job['batch']['micro']}", *([f"{chunks} chunks"] if chunks > 1 else [])]
    if isinstance(recompute, dict):
        recompute = " and ".join(recompute.get("modules", [f"{recompute.get('layers')} layers"]))
    return ", ".join(parts + ([] if recompute == "none" else [f"recompute {recompute}"]))


def moe_figures() -> str:
    """Each search keeps the published job's GPUs, batch, precision, dispatcher, graphs and recomputation."""
    rows = []
    for (name, model), (gpu, cluster) in itertools.product(MOE_MODELS.items(), MOE_CLUSTERS.items()):
        run = fastest_published(model, cluster)
        free = ["tp", "pp", "ep", "micro", "pipeline", "sequence_parallel"]
        ours = meshwright("search", "--top", "1", "--free", ",".join(free), job=run.job)["best"][0]
        theirs = meshwright("sim", job=run.job)
        times = f"{run.time_s:.1f} s; {theirs['time_s']:.1f} s" + ("" if theirs["fits"] else ", does not fit")
        winner = [layout_text(ours["job"]), f"{ours['time_s']:.1f} s"]
        rows.append([f"{name}, {gpus_of(run):,} {gpu}", layout_text(run.job), times, *winner])
    return table(["Job", "NVIDIA's layout", "Measured; predicted", "Our winner", "Predicted"], rows)


if __name__ == "__main__":
    replace_figures("search-llama", llama_figures())
    replace_figures("search-moe", moe_figures())
