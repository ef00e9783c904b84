"""Makes the interpreter's recorded calls with PyTorch: on the caller's tensors, stream and process group."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from meshwright.torch import _memory
from meshwright.torch._layouts import DTYPES

Action = Callable[[], object]
Message = tuple[int, Tensor]

_COMBINE: dict[str, Callable[..., Tensor]] = {
    "sum": torch.add,
    "avg": torch.add,
    "max": torch.maximum,
    "min": torch.minimum,
    "prod": torch.mul,
}
_REDUCE_OPS = {"sum": "SUM", "max": "MAX", "min": "MIN", "prod": "PRODUCT"}


def _combine(reduction: str, into: Tensor, other: Tensor) -> None:
    if into.dtype.is_floating_point and into.element_size() == 1:  # PyTorch has no arithmetic in fp8
        into.copy_(_COMBINE[reduction](into.float(), other.float()))
    else:
        _COMBINE[reduction](into, other.to(into.dtype), out=into)


def _scale(tensor: Tensor, multiply: float, divide: float) -> None:
    if not tensor.dtype.is_floating_point:
        tensor.copy_(torch.div(tensor * int(multiply), int(divide), rounding_mode="trunc"))
    elif tensor.element_size() == 1:
        tensor.copy_(tensor.float() * multiply / divide)
    else:
        (tensor.mul_(multiply) if multiply != 1 else tensor).div_(divide)


def _fill_value(fill: float, dtype: torch.dtype) -> float | int:
    """An infinity means the type's extreme."""
    if math.isfinite(fill) or dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.float8_e5m2):
        return fill
    if dtype == torch.bool:
        return fill > 0
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    extreme: float | int = limits.max if fill > 0 else limits.min
    return extreme


class Replay:
    """One rank's step, with every view made beforehand.

    Args:
        calls: The interpreter's.
        arrays: The bytes of each of its arrays.
        group: The plan's ranks are this group's.
        libraries: Process groups by their ranks, whose own collectives are used. On any other ranks a collective is
            sends and receives, so no communicator is ever made.
        stage_bytes: What such a reduction may receive at a time.
    """

    def __init__(
        self,
        calls: Sequence[Mapping[str, Any]],
        arrays: Sequence[Tensor],
        group: Any,
        libraries: Mapping[tuple[int, ...], Any],
        stage_bytes: int,
    ) -> None:
        self._arrays = arrays
        self._group = group
        self._rank = dist.get_rank(group)
        self._world_ranks = dist.get_process_group_ranks(group)
        self._libraries = libraries
        self._stage_bytes = stage_bytes
        self._stage: Tensor | None = None
        builders = {"copy": self._copy, "exchange": self._messages}
        self.ops = [(call["op"], builders.get(call["kind"], self._collective)(call)) for call in calls]

    def __call__(self) -> None:
        for _, actions in self.ops:
            for action in actions:
                action()

    def _view(self, place: Mapping[str, int], dtype: torch.dtype, count: int) -> Tensor:
        return self._arrays[place["array"]].narrow(0, place["offset"], count * dtype.itemsize).view(dtype)

    def _box(self, place: Mapping[str, int], dtype: torch.dtype, shape: list[int], strides: list[int]) -> Tensor:
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        return self._view(place, dtype, span).as_strided(shape, strides)

    def _copy(self, call: Mapping[str, Any]) -> list[Action]:
        boxes, dtype = call["boxes"], DTYPES[call["target_dtype"]]
        targets = [self._box(box["target"], dtype, box["shape"], box["target_strides"]) for box in boxes]
        if call["fill"] is not None:
            value = torch.full((), _fill_value(call["fill"], dtype), dtype=dtype, device=targets[0].device)
            sources = [value] * len(boxes)
        else:
            source_dtype = DTYPES[call["source_dtype"]]
            sources = [self._box(box["source"], source_dtype, box["shape"], box["source_strides"]) for box in boxes]
        move = functools.partial(_combine, call["reduction"]) if call["reduction"] else Tensor.copy_
        actions: list[Action] = [functools.partial(move, *pair) for pair in zip(targets, sources, strict=True)]
        if call["multiply"] != 1 or call["divide"] != 1:
            actions += [functools.partial(_scale, target, call["multiply"], call["divide"]) for target in targets]
        return actions

    def _messages(self, call: Mapping[str, Any]) -> list[Action]:
        sends, receives = (
            [(message["peer"], self._view(message["at"], torch.uint8, message["bytes"])) for message in call[key]]
            for key in ("sends", "receives")
        )
        return self._exchange(sends, receives)

    def _exchange(self, sends: Sequence[Message], receives: Sequence[Message]) -> list[Action]:
        own = ([data for peer, data in messages if peer == self._rank] for messages in (receives, sends))
        copies = [(to, source) for to, source in zip(*own, strict=True) if to.data_ptr() != source.data_ptr()]
        transfers = [
            dist.P2POp(function, data.view(torch.uint8), self._world_ranks[peer], self._group)
            for function, messages in ((dist.irecv, receives), (dist.isend, sends))
            for peer, data in messages
            if peer != self._rank and data.numel() > 0
        ]

        def exchange() -> None:
            pending = dist.batch_isend_irecv(transfers) if transfers else []
            for to, source in copies:
                to.copy_(source)
            for work in pending:
                work.wait()

        return [exchange]

    def _collective(self, call: Mapping[str, Any]) -> list[Action]:
        kind, members, count, dtype = call["kind"], call["members"], call["count"], DTYPES[call["source_dtype"]]
        part, root = count // len(members), members[call["root"]]
        has_source = kind != "broadcast" or root == self._rank
        has_target = kind != "reduce" or root == self._rank
        nothing = self._arrays[0][:0]
        source = self._view(call["source"], dtype, part if kind == "all_gather" else count) if has_source else nothing
        target = (
            self._view(call["target"], dtype, part if kind == "reduce_scatter" else count) if has_target else nothing
        )
        if (library := self._libraries.get(tuple(members))) and (own := _library_call(call, source, target, library)):
            return own
        # Each rank starts with the next, so that all do not send to one at once.
        place = members.index(self._rank)
        turns = [(index, members[index]) for index in [*range(place, len(members)), *range(place)]]
        if kind == "all_gather":
            parts = target.tensor_split(len(members))
            return self._exchange([(peer, source) for _, peer in turns], [(peer, parts[at]) for at, peer in turns])
        if kind == "all_to_all":
            sent, received = source.tensor_split(len(members)), target.tensor_split(len(members))
            return self._exchange(
                [(peer, sent[at]) for at, peer in turns], [(peer, received[at]) for at, peer in turns]
            )
        if kind == "broadcast":
            return self._exchange([(peer, source) for _, peer in turns] if has_source else [], [(root, target)])
        if kind == "reduce":
            terms = [source if member == root else source[:0] for member in members]
            return self._reduce_parts(call, terms, target if has_target else source[:0])
        terms = list(source.tensor_split(len(members)))
        if kind == "reduce_scatter":
            return self._reduce_parts(call, terms, target)
        parts = target.tensor_split(len(members))
        sends = [(peer, parts[place]) for _, peer in turns]
        return self._reduce_parts(call, terms, parts[place]) + self._exchange(
            sends, [(peer, parts[at]) for at, peer in turns]
        )

    def _reduce_parts(self, call: Mapping[str, Any], terms: Sequence[Tensor], result: Tensor) -> list[Action]:
        """Member i reduces all members' `terms[i]`. It takes one peer at a time, in pieces that fit the stage."""
        members, reduction = call["members"], call["reduction"]
        place, size = members.index(self._rank), len(members)
        if self._stage is None:
            self._stage = _memory.empty([self._stage_bytes], torch.uint8, result.device)
        stage = self._stage.view(result.dtype)
        own, in_place = terms[place], terms[place].data_ptr() == result.data_ptr()
        actions = self._exchange([(self._rank, own)], [(self._rank, result)]) if size == 1 else []
        for start in range(0, max(term.numel() for term in terms), len(stage)):
            piece = result[start : start + len(stage)]
            for step in range(1, size):
                to = (place + step) % size
                sends = [(members[to], terms[to][start : start + len(stage)])]
                # The first term arrives straight in the result, unless the rank's own lies there.
                first = step == 1 and not in_place
                other = own[start : start + len(stage)] if first else stage[: len(piece)]
                actions += self._exchange(sends, [(members[place - step], piece if first else other)])
                actions.append(functools.partial(_combine, reduction, piece, other))
        return actions + ([functools.partial(_scale, result, 1, size)] if reduction == "avg" else [])


def _library_call(call: Mapping[str, Any], source: Tensor, target: Tensor, group: Any) -> list[Action]:
    """The process group's own collective, or nothing where it has none that leaves the source as it is."""
    kind = call["kind"]
    if kind in ("all_gather", "all_to_all"):
        move = dist.all_gather_into_tensor if kind == "all_gather" else dist.all_to_all_single
        return [functools.partial(move, target.view(torch.uint8), source.view(torch.uint8), group=group)]
    if kind == "broadcast":
        root = dist.get_global_rank(group, call["root"])
        seed: list[Action] = [functools.partial(target.copy_, source)] if source.numel() > 0 else []
        return [*seed, functools.partial(dist.broadcast, target.view(torch.uint8), root, group)]
    if kind == "reduce" or call["reduction"] == "avg" or not source.is_floating_point() or source.element_size() == 1:
        return []
    op = getattr(dist.ReduceOp, _REDUCE_OPS[call["reduction"]])
    if kind == "reduce_scatter":
        return [functools.partial(dist.reduce_scatter_tensor, target, source, op, group)]
    return [functools.partial(target.copy_, source), functools.partial(dist.all_reduce, target, op, group)]
