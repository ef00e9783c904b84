"""Fits data/clusters/nccl to data/measurements as `meshwright calibrate` would, and checks it on what was left out."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from page import Point, ask, error_cells, plot, replace_figures, table

Json = dict[str, Any]
Points = dict[str, list[Point]]


class Fit(NamedTuple):
    name: str
    start: str  # what its measurements do not decide keeps the value that it has here
    sources: list[str]
    keys: list[str]
    given: Json  # from NCCL's src/graph/tuning.cc, for this GPU and make of CPU; and where new constants start
    least_bytes: int = 0


LARGE = 256 << 20  # below this, a site's latency decides
AMD = {"tuner_network_ll": "22.5GB/s", "tuner_hop": "2us"}
INTEL = {"tuner_network_ll": "39GB/s", "tuner_hop": "1us"}
HOPPER = INTEL | {"tuner_ll": "141GB/s", "tuner_nvlink": "360GB/s", "tuner_nic": "50GB/s", "tuner_ll128": "36.7GB/s"}
BLACKWELL = {
    "tuner_ll": "282GB/s",
    "tuner_nvlink": "720GB/s",
    "tuner_ll128": "73.4GB/s",
    "nvls_tree_ranks": 32,
    "nvls_tree_bandwidth": "96GB/s",
}
UNFITTED = {
    key: value for key, value in re.findall(r"^(\w+): (.*)", Path("data/clusters/nccl/unfitted.yaml").read_text(), re.M)
}
ALL_KEYS = [key for key in UNFITTED if not key.startswith("tuner")]
# The H100 times between nodes start at 32 MiB, so they say nothing of what small messages cost there.
HOPPER_KEYS = [key for key in ALL_KEYS if key not in ("network_hop_ll", "nic_efficiency_ll", "send_proxy")]
# No Blackwell ring here is limited by its NICs.
BLACKWELL_KEYS = [key for key in HOPPER_KEYS if key not in ("overlap", "nic_efficiency", "proxy")]
BLACKWELL_KEYS += ["nvls_ramp", "ring_channel_bandwidth"]
# On two nodes NVLink limits large all-reduces, so these times do not decide how much of a NIC is reached.
EFA_KEYS = ["network_hop*", "proxy", "nic_efficiency_ll"]
FITS = [
    Fit("ampere", "unfitted", ["aiconfigurator-a100", "sophia-a100"], ALL_KEYS, {}),
    Fit("hopper", "ampere", ["aiconfigurator-h100", "h100-cluster"], HOPPER_KEYS, HOPPER),
    # Only this source has trees over hundreds of nodes. Its network is shared, and too noisy to decide anything else.
    Fit("hopper", "hopper", ["alps-gh200"], ["tree_nic_efficiency"], {"tree_nic_efficiency": 0.8}, LARGE),
    Fit("hopper-efa", "hopper", ["aws-p5"], EFA_KEYS, AMD),
    Fit(
        "blackwell",
        "hopper",
        ["aiconfigurator-b200", "oci-b300", "oci-gb200", "oke-gb200"],
        BLACKWELL_KEYS,
        BLACKWELL | {"nvls_ramp": "30us", "nvls_efficiency": 0.6, "ring_channel_bandwidth": "30GB/s"},
    ),
]
UNSEEN = {"gke-h200": "hopper"}  # sources that no fit sees


def read_sweeps(source: str, least_bytes: int = 0) -> list[Json]:
    file = json.loads(Path(f"data/measurements/{source}.json").read_text())
    cluster = file["cluster"] if isinstance(file["cluster"], dict) else {"preset": file["cluster"]}
    sweeps = []
    for sweep in file["sweeps"]:
        sizes, times = zip(
            *(row for row in zip(sweep["bytes"], sweep["time_s"], strict=True) if row[0] >= least_bytes), strict=True
        )
        sweeps.append(sweep | {"cluster": cluster, "bytes": sizes, "time_s": times})
    return sweeps


def shape_of(sweep: Json) -> tuple[int, int]:
    return sweep["ranks"], sweep["ranks_per_node"]


def is_modelled(source: str, sweep: Json) -> bool:
    """This site's all-reduces over racks outrun any ring, so it ran NVLS trees. We follow the other site."""
    return not (source == "oci-gb200" and sweep["op"] == "all_reduce" and sweep["ranks"] > 64)


def predict(constants: Json, sweep: Json) -> list[Point]:
    job = {key: sweep[key] for key in ("op", "ranks", "ranks_per_node", "bytes")}
    (answer,) = ask([{"do": "predict_sweep", "job": job | {"cluster": sweep["cluster"] | {"nccl": constants}}}])
    return [Point(*pair) for pair in zip(sweep["time_s"], answer["time_s"], strict=True)]


def figures(columns: list[Points]) -> str:
    def cells(points: list[Point]) -> str:
        return "{1} / {2} ({0})".format(*error_cells(points)) if points else ""

    rows = [[source, *(cells(column[source]) for column in columns)] for source in columns[0]]
    rows.append(["**all**", *(cells([point for points in column.values() for point in points]) for column in columns)])
    return table(["Source", "As shipped", "From 256 MiB", "Sizes left out", "Rank counts left out"], rows)


def fit_and_check(fit: Fit, start: Json, sizes_left_out: Points, shapes_left_out: Points) -> Json:
    """The constants. One more fit is made without each shape."""
    sweeps = [(source, sweep) for source in fit.sources for sweep in read_sweeps(source, fit.least_bytes)]
    sweeps = [each for each in sweeps if is_modelled(*each)]
    shapes = sorted({shape_of(sweep) for _, sweep in sweeps})
    shapes = shapes if len(shapes) > 1 else []
    request = {"do": "fit_library", "start": start, "keys": [f"nccl.{key}" for key in fit.keys]}
    whole, *without = ask(
        [request | {"sweeps": [sweep for _, sweep in sweeps if shape_of(sweep) != shape]} for shape in [None, *shapes]]
    )
    for row in whole["left_out"]:
        sizes_left_out[sweeps[row["sweep"]][0]].append(Point(row["measured_s"], row["predicted_s"]))
    for shape, answer in zip(shapes, without, strict=True):
        for source, sweep in sweeps:
            if shape_of(sweep) == shape:
                shapes_left_out[source] += predict(start | (answer["changes"] or {}), sweep)
    return start | dict(whole["changes"] or {})


def main() -> None:
    constants: dict[str, Json] = {"unfitted": UNFITTED}
    shipped: Points = defaultdict(list)
    large: Points = defaultdict(list)
    sizes_left_out: Points = defaultdict(list)
    shapes_left_out: Points = defaultdict(list)
    for fit in FITS:
        constants[fit.name] = fit_and_check(fit, constants[fit.start] | fit.given, sizes_left_out, shapes_left_out)
        sources = ", ".join(source for other in FITS if other.name == fit.name for source in other.sources)
        Path(f"data/clusters/nccl/{fit.name}.yaml").write_text(
            f"# Written by `./dev accuracy`: fitted to {sources} of data/measurements.\n"
            + "".join(f"{key}: {value}\n" for key, value in constants[fit.name].items())
        )
    for source, name in ({source: fit.name for fit in FITS for source in fit.sources} | UNSEEN).items():
        for sweep in read_sweeps(source):
            points = predict(constants[name], sweep)
            shipped[source] += points
            large[source] += [point for point, size in zip(points, sweep["bytes"], strict=True) if size >= LARGE]
    replace_figures("collectives", figures([shipped, large, sizes_left_out, shapes_left_out]))
    plot(Path("docs/images/collectives.svg"), "NCCL collectives: the presets against real clusters", shipped)


if __name__ == "__main__":
    main()
