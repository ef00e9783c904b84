"""Converts and loads a 2 GiB checkpoint that four PyTorch ranks wrote, beside cp and PyTorch's own tools.

Every source is in the page cache. PyTorch is timed inside its processes, so its start-up is not counted.
The files go under $TMPDIR, which needs 7 GiB.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, ones, zeros

TENSORS, SHAPE = 64, (4096, 4096)
BYTES = TENSORS * SHAPE[0] * SHAPE[1] * 2
REPEATS = 3


def sharded_state(rank: int, ranks: int, make: Any) -> dict[str, Any]:
    dist.init_process_group("gloo", init_method=f"file://{Path.cwd()}/store-{ranks}", rank=rank, world_size=ranks)
    layout = {"device_mesh": init_device_mesh("cpu", (ranks,)), "placements": [Shard(0)]}
    return {f"layers.{i}.weight": make(SHAPE, dtype=torch.bfloat16, **layout) for i in range(TENSORS)}


def torch_save(rank: int) -> None:
    dcp.save(sharded_state(rank, 4, ones), checkpoint_id="source")
    dist.destroy_process_group()


def torch_load(rank: int) -> None:
    state, times = sharded_state(rank, 3, zeros), []
    for _ in range(REPEATS):
        dist.barrier()
        began = time.perf_counter()
        dcp.load(state, checkpoint_id="source")
        dist.barrier()
        times.append(time.perf_counter() - began)
    if rank == 0:
        Path("torch-load").write_text(str(statistics.median(times)))
    dist.destroy_process_group()


def meshwright(*arguments: str) -> Any:
    command = ["meshwright", *arguments, "--json", "--no-store"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def time_writers(writers: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Median seconds to write out/, taking turns so that a slow spell of the disk hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in writers}
    for _ in range(REPEATS):
        for name, write in writers.items():
            shutil.rmtree("out", ignore_errors=True)
            os.mkdir("out")
            os.sync()
            began = time.perf_counter()
            write()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def peak_megabytes(*arguments: str) -> float:
    subprocess.run(["time", "-f", "%M", "-o", "peak", "meshwright", *arguments], check=True, stdout=subprocess.DEVNULL)
    return int(Path("peak").read_text()) * 1024 / 1e6


def torch_convert() -> None:
    dcp_to_torch_save("source", "out/whole.pt")
    subprocess.run("sync out/*", shell=True, check=True)


def show(what: str, figure: str, limit: str = "") -> None:
    print(f"{what:<52}{figure:>28}   {limit}", flush=True)


def bench_convert() -> None:
    def ours(to: str) -> Callable[[], object]:
        return lambda: meshwright("checkpoint", "convert", "source", "out", "--to", to)

    seconds = time_writers(
        {
            "cp": lambda: subprocess.run("cp --reflink=never source/* out", shell=True, check=True),
            "cp, then sync": lambda: subprocess.run(
                "cp --reflink=never source/* out && sync out/*", shell=True, check=True
            ),
            "PyTorch's dcp_to_torch_save, then sync": torch_convert,
        }
        | {f"convert to {to}, which syncs": ours(to) for to in ("hf", "dcp", "paddle")}
    )
    for name, taken in seconds.items():
        show(name, f"{taken:.2f} s, {BYTES / taken / 1e9:.2f} GB/s")
    cp, synced_cp, peer, *converts = seconds.values()
    show("slowest convert's speed, over that of cp with sync", f"{synced_cp / max(converts):.0%}", "at least 70%")
    show("  and over that of cp without", f"{cp / max(converts):.0%}")
    show("  and over PyTorch's", f"{peer / max(converts):.1f}x", "at least 2x")
    shutil.rmtree("out")
    show("convert's peak memory", f"{peak_megabytes('checkpoint', 'convert', 'source', 'out'):.0f} MB", "under 512 MB")
    shutil.rmtree("out")


def bytes_read() -> int:
    """By this process and its finished children, as the kernel counts them."""
    return int(Path("/proc/self/io").read_text().split()[1])


def bench_load() -> None:
    mp.spawn(torch_load, nprocs=3)
    peer = float(Path("torch-load").read_text())
    job = ["checkpoint=source", "mesh=3", "dst=S0"]
    ours = meshwright("run", *job, "--backend", "cpu", "--iters", str(REPEATS))["time_s"]
    # PyTorch's time includes reading the metadata and planning, so ours does too.
    ours += meshwright("plan", *job)["plan_s"]
    before = bytes_read()
    meshwright("run", *job, "--backend", "cpu")
    read = bytes_read() - before
    show("4-to-3-rank load: PyTorch's dcp.load", f"{peer:.2f} s")
    show("4-to-3-rank load: ours, planning included", f"{ours:.2f} s")
    show("  its speed over PyTorch's", f"{peer / ours:.1f}x", "at least 2x")
    show("  bytes that its processes read, over bytes needed", f"{read / BYTES:.3f}", "at most 1.05")


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        mp.spawn(torch_save, nprocs=4)
        print(f"{BYTES / 2**30:.0f} GiB in {TENSORS} tensors, torch {torch.__version__}, median of {REPEATS}")
        bench_convert()
        bench_load()
