"""Runs a function on several CPU ranks."""

import datetime
import tempfile
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.multiprocessing as multiprocessing


def _rank(rank: int, ranks: int, folder: str, work: Callable[[], None]) -> None:
    torch.set_num_threads(1)
    store = dist.FileStore(f"{folder}/store", ranks)
    timeout = datetime.timedelta(seconds=180)
    dist.init_process_group("cpu:gloo", store=store, rank=rank, world_size=ranks, timeout=timeout)
    work()
    dist.barrier()
    dist.destroy_process_group()


def on_ranks(ranks: int, work: Callable[[], None]) -> None:
    """The ranks are forks, so each need not import PyTorch again. Call it before any autograd or threads."""
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.start_processes(_rank, (ranks, folder, work), ranks, start_method="fork")


def passed(what: str) -> None:
    if not dist.is_initialized() or dist.get_rank() == 0:
        print(f"ok  {what}", flush=True)
