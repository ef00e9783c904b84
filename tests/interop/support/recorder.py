"""Counts what a step of PyTorch does on one rank, and sets our plan beside it."""

import weakref
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.distributed_c10d import _resolve_process_group
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from support.checks import meshwright
from support.traffic import bytes_error, pinned_rounding, ring_share

KINDS = ("all_gather", "reduce_scatter", "all_reduce", "all_to_all", "broadcast", "recv")


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Live storage, matrix products and collectives, as they are below DTensor and activation checkpointing."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.live = 0
        self.paused = False
        self.reset()

    def reset(self) -> None:
        self.peak, self.flops = self.live, 0
        self.received: Counter[str] = Counter()

    def free(self, key: int) -> None:
        self.live -= self.sizes.pop(key)

    def see(self, storage: Any) -> None:
        if id(storage) not in self.sizes:
            weakref.finalize(storage, self.free, id(storage))
        self.live += storage.nbytes() - self.sizes.get(id(storage), 0)
        self.sizes[id(storage)], self.peak = storage.nbytes(), max(self.peak, self.live)

    def collective(self, name: str, arguments: tuple[Any, ...], result: Any) -> None:
        if name in ("send", "barrier", "_wrap_tensor_autograd"):
            return
        [kind] = [kind for kind in KINDS if kind.replace("_", "") in name.replace("_", "")]
        box = next((a for a in arguments if isinstance(a, torch.ScriptObject)), None)  # functional ops name their group
        ranks = (_resolve_process_group(arguments[-1]) if box is None else dist.ProcessGroup.unbox(box)).size()
        sides = [[t for t in tree_leaves(side) if isinstance(t, Tensor)] for side in (*arguments, result)]
        whole = max(sides, key=lambda side: sum(t.nbytes for t in side))
        dtype = "" if kind == "recv" else str(whole[0].dtype).removeprefix("torch.")
        self.received[f"{kind} {dtype}"] += ring_share(kind, sum(t.nbytes for t in whole), ranks)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind not in (FakeTensor, Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # wrappers come back with their local tensors
        name = func._opname
        if name in ("wait_tensor", "_local_scalar_dense") and isinstance(args[0], FakeTensor):
            return args[0] if name == "wait_tensor" else 1  # no copy; a count for the log
        result = func(*args, **(kwargs or {}))
        if self.paused:
            return result
        if "c10d" in func.namespace:
            self.collective(name, args, result)
        elif name in ("mm", "_grouped_mm", "addmm"):
            left, right = args[1:3] if name == "addmm" else args[:2]
            self.flops += 2 * left.numel() * right.shape[-1]
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and tensor.device.type != "meta":
                self.see(tensor.untyped_storage())
        return result


def errors(keys: list[str], recorder: Recorder) -> dict[str, float]:
    """Our figures for the job over the recorded ones, less one."""
    flops = meshwright("plan", *keys, "-o", "plan.json")["matmul_flops"]
    answer = meshwright("sim", *keys)
    memory = answer["stage_memory"][0]
    live = sum(memory[kind] for kind in ("parameters", "gradients", "optimizer", "activations"))
    live += answer.get("host_bytes", 0) - pinned_rounding(Path("plan.json"))
    return {
        "bytes": bytes_error(Path("plan.json"), recorder.received),
        "flops": flops / recorder.flops - 1,
        "memory": live / recorder.peak - 1,
    }
