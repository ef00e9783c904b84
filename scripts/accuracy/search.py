"""How far to trust a ranking, and where Meta's layout for Llama 3 405B lands in ours."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from page import meshwright, replace_figures, table
from training_fit.runs import read_runs

MARGIN = Path("data/measurements/ranking.yaml")
RIVAL = 1.25  # a layout predicted within this factor of a sweep's winner
JOB = ["model=llama-3.1-405b", "cluster=dgx-h100", "gpus=16384", "batch.global=2048", "batch.seq=8192"]
DEGREES = ["parallel.tp=8", "parallel.pp=16", "parallel.cp=1"]
PUBLISHED = [*DEGREES, "batch.micro=1", "parallel.zero=1", "parallel.sequence_parallel=true", "pipeline.chunks=8"]
PUBLISHED_MFU = 0.41
LONGEST_LIST = 2048


def leads() -> list[tuple[float, float]]:
    """For each rival of a sweep's predicted winner: its time over the winner's, predicted and measured."""
    sweeps = defaultdict(list)
    for run in read_runs():
        if run.sweep and run.time_s:
            sweeps[run.sweep].append((meshwright("sim", job=run.job)["time_s"], run.time_s))
    ratios = []
    for sweep in sweeps.values():
        winner, *others = sorted(sweep)
        ratios += [(predicted / winner[0], measured / winner[1]) for predicted, measured in others]
    return [pair for pair in ratios if pair[0] <= RIVAL]


def margin_figures() -> str:
    pairs = leads()
    margin = statistics.median(abs(predicted / measured - 1) for predicted, measured in pairs)
    comment = "# Written by scripts/accuracy/search.py. Search calls layouts this near to its winner too close to call."
    MARGIN.write_text(f"{comment}\nmargin: {margin:.3f}\n")
    rows = []
    for name, near in [(f"Up to {margin:.1%}, the margin", True), (f"From there to {RIVAL - 1:.0%}", False)]:
        measured = [truth for predicted, truth in pairs if (predicted <= 1 + margin) == near]
        rows.append([name, str(len(measured)), str(sum(truth > 1 for truth in measured))])
    return table(["Predicted lead", "Rivals", "Really slower than the winner"], rows)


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


if __name__ == "__main__":
    replace_figures("search-margin", margin_figures())
    replace_figures("search-llama", llama_figures())
