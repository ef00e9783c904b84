"""Lets Paddle's group-sharded stages, which insist on a GPU, run on CPU ranks, and counts what they move."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import paddle
from paddle.distributed.fleet.meta_parallel.sharding import group_sharded_optimizer_stage2 as optimizer_stage2
from paddle.distributed.fleet.meta_parallel.sharding import group_sharded_stage3 as stage3
from paddle.distributed.fleet.meta_parallel.sharding import group_sharded_storage as storage

from support.paddle_ranks import RANKS
from support.traffic import ring_share

received: Counter[str] = Counter()


def count(kind: str, tensor: Any) -> None:
    whole = int(tensor._numel()) * tensor.element_size()
    received[f"{kind} {str(tensor.dtype).removeprefix('paddle.')}"] += ring_share(kind, whole, RANKS)


def counted(kind: str) -> Any:
    real = getattr(paddle.distributed, kind)

    def collective(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        count(kind, tensor)
        return real(tensor, *args, **kwargs)

    return collective


class CoreWithCuda:
    def __getattr__(self, name: str) -> Any:
        return (lambda: True) if name == "is_compiled_with_cuda" else getattr(paddle.framework.core, name)


def copy(tensor: Any, *_: Any) -> Any:
    """For a move between the device and the host, after which the source may be cleared."""
    return tensor.detach().clone()


@contextlib.contextmanager
def stand_in_for_a_gpu() -> Iterator[None]:
    gather = stage3._all_gather

    def all_gather(*args: Any) -> Any:
        whole, task = gather(*args)
        count("all_gather", whole)
        return whole, task

    def to_device(weight: Any) -> Any:
        return copy(weight.fw_storage).astype(stage3.param2dtype[weight.name])

    with (
        patch.multiple(paddle, get_device=lambda: "gpu:0", set_device=lambda _: None),
        patch.multiple(paddle.Tensor, cpu=copy, to=copy),
        patch.multiple(paddle.distributed, **{kind: counted(kind) for kind in ("reduce", "all_reduce", "broadcast")}),
        patch.multiple(optimizer_stage2, core=CoreWithCuda()),
        patch.multiple(stage3, core=CoreWithCuda(), _all_gather=all_gather, _cpu2device=to_device),
        patch.multiple(storage, cvt_to_device=copy),
    ):
        yield
