"""Fits data/clusters/nccl to data/measurements with `meshwright calibrate`, and checks it on what a fit left out."""

import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from page import Point, error_cells, meshwright, plot, replace_figures, table

Json = dict[str, Any]
Points = dict[str, list[Point]]


class Fit(NamedTuple):
    name: str
    start: str  # what its measurements do not decide keeps the value that it has here
    preset: str
    sources: list[str]
    keys: list[str]
    given: Json  # from NCCL 2.28's src/graph/tuning.cc, for this GPU and make of CPU


AMD = {"tuner_network_ll": "22.5GB/s", "tuner_hop": "2us"}
INTEL = {"tuner_network_ll": "39GB/s", "tuner_hop": "1us"}
ALL_KEYS = [
    f"nccl.{key}" for key in re.findall(r"^(?!tuner)(\w+):", Path("data/clusters/nccl/unfitted.yaml").read_text(), re.M)
]
# The H100 times between nodes start at 32 MiB, so they say nothing of what small messages cost there.
HOPPER_KEYS = [
    key for key in ALL_KEYS if key not in ("nccl.network_hop_ll", "nccl.nic_efficiency_ll", "nccl.send_proxy")
]
# On two nodes NVLink limits large all-reduces, so these times do not decide how much of a NIC is reached.
EFA_KEYS = ["nccl.network_hop*", "nccl.proxy", "nccl.nic_efficiency_ll"]
FITS = [
    Fit(
        "ampere",
        "unfitted",
        "dgx-a100",
        ["aiconfigurator-a100", "sophia-a100"],
        ALL_KEYS,
        AMD | {"tuner_ll": "87.7GB/s"},
    ),
    Fit(
        "hopper",
        "ampere",
        "dgx-h100",
        ["aiconfigurator-h100", "h100-cluster"],
        HOPPER_KEYS,
        INTEL | {"tuner_ll": "141GB/s"},
    ),
    Fit("hopper-efa", "hopper", "aws-p5", ["aws-p5"], EFA_KEYS, AMD),
    Fit("blackwell", "hopper", "dgx-b200", ["aiconfigurator-b200"], ALL_KEYS, INTEL | {"tuner_ll": "282GB/s"}),
]


def source_path(source: str) -> Path:
    return Path(f"data/measurements/{source}.json")


def shape_of(sweep: Json) -> tuple[int, int]:
    return sweep["ranks"], sweep["ranks_per_node"]


def calibrate(fit: Fit, start: Json, files: list[Path]) -> Any:
    cluster = json.dumps({"preset": fit.preset, "nccl": start | fit.given})
    return meshwright("calibrate", *map(str, files), f"cluster={cluster}", "--fit", *fit.keys)


def predict(cluster: Json, sweep: Json) -> list[Point]:
    job = {key: sweep[key] for key in ("op", "ranks", "ranks_per_node", "bytes")} | {"cluster": cluster}
    results = meshwright("sim", job=job)["results"]
    return [Point(measured, row["time_s"]) for measured, row in zip(sweep["time_s"], results, strict=True)]


def leave_out_each_shape(fit: Fit, start: Json, sweeps: dict[str, list[Json]], points: Points) -> None:
    every = [sweep for of_source in sweeps.values() for sweep in of_source]
    shapes = sorted(set(map(shape_of, every)))
    for shape in shapes if len(shapes) > 1 else []:
        with tempfile.TemporaryDirectory() as folder:
            kept = Path(folder, "kept.json")
            kept.write_text(json.dumps({"sweeps": [sweep for sweep in every if shape_of(sweep) != shape]}))
            cluster = calibrate(fit, start, [kept])["cluster"]
        for source, of_source in sweeps.items():
            points[source] += [
                point for sweep in of_source if shape_of(sweep) == shape for point in predict(cluster, sweep)
            ]


def write_constants(fit: Fit, result: Json) -> None:
    whole = fit.keys != EFA_KEYS
    constants = result["cluster"]["nccl"] if whole else {"preset": fit.start} | result["overrides"]["nccl"] | fit.given
    header = (
        f"# Written by `./dev accuracy`: {fit.start}.yaml fitted to {' and '.join(fit.sources)} of data/measurements.\n"
    )
    Path(f"data/clusters/nccl/{fit.name}.yaml").write_text(
        header + "".join(f"{key}: {value}\n" for key, value in constants.items())
    )


def figures(columns: list[Points]) -> str:
    def cells(points: list[Point]) -> str:
        return "{1} / {2} ({0})".format(*error_cells(points)) if points else "one shape only"

    rows = [[source, *(cells(column[source]) for column in columns)] for source in columns[0]]
    rows.append(["**all**", *(cells([point for points in column.values() for point in points]) for column in columns)])
    return table(["Source", "Fitted", "Sizes left out", "Rank counts left out"], rows)


def main() -> None:
    constants: dict[str, Json] = {"unfitted": {"preset": "unfitted"}}
    fitted: Points = defaultdict(list)
    sizes_left_out: Points = defaultdict(list)
    shapes_left_out: Points = defaultdict(list)
    for fit in FITS:
        sweeps = {source: json.loads(source_path(source).read_text())["sweeps"] for source in fit.sources}
        result = calibrate(fit, constants[fit.start], list(map(source_path, fit.sources)))
        constants[fit.name] = result["cluster"]["nccl"]
        write_constants(fit, result)
        for source, of_source in sweeps.items():
            fitted[source] = [point for sweep in of_source for point in predict(result["cluster"], sweep)]
        for row in result["left_out"]["results"]:
            sizes_left_out[Path(row["origin"]).stem].append(Point(row["time_s"], row["after_s"]))
        leave_out_each_shape(fit, constants[fit.start], sweeps, shapes_left_out)
    replace_figures("collectives", figures([fitted, sizes_left_out, shapes_left_out]))
    plot(Path("docs/images/collectives.svg"), "NCCL collectives: the presets against real clusters", fitted)


if __name__ == "__main__":
    main()
