"""Times four reshards of 64 MiB on 4 ranks, with meshwright and with PyTorch DTensor, both on Gloo over loopback.

Each figure is the median over iterations of the slowest rank. On a CPU mesh DTensor carries out Shard to Shard as an
all-gather and a slice.
"""
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

RANKS = 4
SHAPE = (4096, 4096)
WARM_UPS = 3
ITERATIONS = 15
CASES = [((4,), "S0", "R"), ((4,), "S0", "S1"), ((4,), "P", "R"), ((2, 2), "S0,S1", "S1,S0")]


def placements_of(text: str) -> list[Any]:
    return [Replicate() if p == "R" else Partial() if p == "P" else Shard(int(p[1:])) for p in text.split(",")]


def time_dtensor(
    mesh_shape: tuple[int, ...], src: str, dst: str, shape: tuple[int, ...] = SHAPE, iterations: int = ITERATIONS
) -> float:
    mesh = DeviceMesh("cpu", torch.arange(RANKS).view(mesh_shape))
    local = list(shape)
    for size, placement in zip(mesh_shape, placements_of(src), strict=True):
        if isinstance(placement, Shard):
            local[placement.dim] //= size
    tensor = DTensor.from_local(torch.ones(local), mesh, placements_of(src))
    times = torch.zeros(WARM_UPS + iterations, dtype=torch.float64)
    for i in range(len(times)):
        dist.barrier()
        start = time.perf_counter()
        result = tensor.redistribute(mesh, placements_of(dst))
        times[i] = time.perf_counter() - start
        del result
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(statistics.median(times[WARM_UPS:].tolist()))


def dtensor_rank(rank: int, folder: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    times = [time_dtensor(*case) for case in CASES]
    if rank == 0:
        Path(folder, "times.json").write_text(json.dumps(times))
    dist.destroy_process_group()


def time_meshwright(program: str, mesh_shape: tuple[int, ...], src: str, dst: str) -> float:
    job = [f"shape={list(SHAPE)}", "mesh=" + "x".join(map(str, mesh_shape)), f"src={src}", f"dst={dst}"]
    options = ["--backend", "cpu", "--iters", str(ITERATIONS), "--check", "--no-store", "--json"]
    return float(json.loads(subprocess.check_output([program, "run", *job, *options]))["time_s"])


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(dtensor_rank, (folder,), RANKS, start_method="fork")
        theirs = json.loads(Path(folder, "times.json").read_text())
    print(f"{'64 MiB on 4 ranks':24}{'meshwright':>12}{'DTensor':>12}{'speed-up':>10}")
    ratios = []
    for (mesh_shape, src, dst), peer in zip(CASES, theirs, strict=True):
        ours = time_meshwright(sys.argv[1], mesh_shape, src, dst)
        ratios.append(peer / ours)
        print(f"{src + ' to ' + dst:24}{ours * 1e3:9.1f} ms{peer * 1e3:9.1f} ms{ratios[-1]:10.2f}  (>= 1)")
    print(f"{'geometric mean':48}{statistics.geometric_mean(ratios):10.2f}  (>= 2)")


if __name__ == "__main__":
    main()
