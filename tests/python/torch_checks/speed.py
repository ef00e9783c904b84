"""The package's speed: a sweep, and live tensors beside DTensor on four Gloo ranks."""

import functools
import logging
import statistics
import time
from collections.abc import Callable
from typing import Any

import meshwright as mw
import meshwright.torch as mwt
import torch
import torch.distributed as dist
from ranks import on_ranks
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

ROUNDS = 7
SHAPE = (4096, 4096)  # 64 MiB


def sweep() -> None:
    job = {"model": "llama-3-8b", "gpus": 32, "batch": {"global": 128}}
    grid: dict[str, list[Any]] = {
        "parallel.tp": [1, 2, 4, 8],
        "parallel.pp": [1, 2, 4],
        "batch.micro": [1, 2, 4],
        "parallel.zero": [0, 1],
        "recompute": ["none", "selective", "full"],
        "batch.seq": [1024, 2048, 4096, 6144, 8192],
    }
    start = time.process_time()
    result = mw.sweep(job, grid)
    valid = sum(row.valid for row in result)
    print(
        f"sweep of {len(result)} jobs, {valid} valid: {result.wall_s:.1f} s, "
        f"{time.process_time() - start:.1f} s of processor time"
    )


def beside(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    """The two take turns, so that other work on the machine slows both."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(ROUNDS + 1):
        for work, seconds in zip((ours, theirs), times, strict=True):
            dist.barrier()
            start = time.perf_counter()
            work()
            dist.barrier()
            seconds.append(time.perf_counter() - start)
    our_s, their_s = (statistics.median(seconds[1:]) for seconds in times)
    if dist.get_rank() == 0:
        print(
            f"{name:34} {our_s * 1e3:7.1f} ms, PyTorch {their_s * 1e3:7.1f} ms: {their_s / our_s:.2f} times as fast",
            flush=True,
        )
    return their_s / our_s


def by_dtensor(x: DTensor, placements: list[Any]) -> None:
    x.redistribute(x.device_mesh, placements).to_local().view(-1)[0].item()


def redistributions() -> None:
    line, square = DeviceMesh("cpu", [0, 1, 2, 3]), DeviceMesh("cpu", [[0, 1], [2, 3]])
    cases: list[tuple[str, DeviceMesh, list[Any], list[Any]]] = [
        ("S0 to R", line, [Shard(0)], [Replicate()]),
        ("S1 to R", line, [Shard(1)], [Replicate()]),
        ("S0 to S1", line, [Shard(0)], [Shard(1)]),
        ("P to S0", line, [Partial()], [Shard(0)]),
        ("P to R", line, [Partial()], [Replicate()]),
        ("S0,S1 to S1,S0", square, [Shard(0), Shard(1)], [Shard(1), Shard(0)]),
    ]
    ratios = []
    for name, mesh, source, target in cases:
        whole = torch.ones(SHAPE)
        x = (
            DTensor.from_local(whole, mesh, source)
            if source[0].is_partial()
            else distribute_tensor(whole, mesh, source, src_data_rank=None)
        )
        ratios.append(
            beside(name, functools.partial(mwt.redistribute, x, mesh, target), functools.partial(by_dtensor, x, target))
        )
    if dist.get_rank() == 0:
        print(
            f"redistribute: at least {min(ratios):.2f}, and {statistics.geometric_mean(ratios):.2f} by geometric mean"
        )


def whole_model() -> None:
    """26 million weights, from FSDP2 in float32 on two ranks to tensor parallelism in bfloat16 on the others."""
    trainers, engines = DeviceMesh("cpu", [0, 1]), DeviceMesh("cpu", [2, 3])
    block = {"q": (512, 512), "k": (128, 512), "v": (128, 512), "o": (512, 512), "gate": (1408, 512), "up": (1408, 512)}
    block |= {"down": (512, 1408), "norm": (1, 512), "post_norm": (1, 512)}
    shapes = {f"{layer}.{name}": shape for layer in range(8) for name, shape in block.items()}
    shapes |= {"embedding": (4000, 512), "head": (4000, 512)}
    src, dst = {}, {}
    for name, shape in shapes.items():
        cut = Replicate() if "norm" in name else Shard(1) if name.endswith((".o", ".down")) else Shard(0)
        src[name] = distribute_tensor(torch.ones(shape), trainers, [Shard(0)], src_data_rank=None)
        dst[name] = distribute_tensor(torch.zeros(shape, dtype=torch.bfloat16), engines, [cut], src_data_rank=None)
    receivers = dist.new_group([0, 2, 3])

    def gather_and_broadcast() -> None:
        rank = dist.get_rank()
        for name, shape in shapes.items():
            whole = src[name].to(torch.bfloat16).full_tensor() if rank < 2 else torch.empty(shape, dtype=torch.bfloat16)
            if rank != 1:
                dist.broadcast(whole, 0, receivers)
            if rank >= 2:
                dim = getattr(dst[name].placements[0], "dim", None)
                dst[name].to_local().copy_(whole if dim is None else whole.chunk(2, dim)[rank - 2])

    beside("Transfer of a whole model", mwt.Transfer(src, dst), gather_and_broadcast)


def live_tensors() -> None:
    logging.disable(logging.WARNING)  # DTensor says that Gloo has no all-to-all
    redistributions()
    whole_model()


if __name__ == "__main__":
    on_ranks(4, live_tensors)
    sweep()
