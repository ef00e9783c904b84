"""From the tensors that each rank holds to one reshard job. Nothing here communicates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement

from meshwright._errors import InputError

DTYPES = {
    "float32": torch.float32,
    "float64": torch.float64,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "float8_e4m3": torch.float8_e4m3fn,
    "float8_e5m2": torch.float8_e5m2,
    "int64": torch.int64,
    "int32": torch.int32,
    "int16": torch.int16,
    "int8": torch.int8,
    "uint8": torch.uint8,
    "bool": torch.bool,
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Held:
    """How one rank sees a tensor. A plain tensor has no mesh: it is whole on each rank that gives it."""

    shape: tuple[int, ...]
    dtype: str
    mesh_shape: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()  # in the group
    placements: tuple[str, ...] = ()

    def side(self) -> dict[str, Any]:
        mesh = "x".join(map(str, self.mesh_shape))
        return {"mesh": mesh, "ranks": list(self.ranks), "placements": list(self.placements), "dtype": self.dtype}

    def __str__(self) -> str:
        where = f", {list(self.placements)} on ranks {list(self.ranks)}" if self.ranks else ""
        return f"{self.dtype} {list(self.shape)}{where}"


def dtype_name(dtype: torch.dtype, key: str) -> str:
    if dtype not in _NAMES:
        raise InputError.at(key, f"{dtype} cannot be moved; the types are {', '.join(DTYPES)}")
    return _NAMES[dtype]


def _placements(placements: Sequence[Placement], mesh_shape: Sequence[int], dims: int, key: str) -> tuple[str, ...]:
    if not isinstance(placements, Sequence) or len(placements) != len(mesh_shape):
        raise InputError.at(key, f"give a list with one placement for each of the mesh's {len(mesh_shape)} dims")
    dim_of = [each.dim % dims if hasattr(each, "dim") and -dims <= each.dim < dims else None for each in placements]
    words = []
    for axis, placement in enumerate(placements):
        if hasattr(placement, "dim"):
            # FSDP2 over tensor parallelism marks an axis that shards after the later ones by their total size.
            later = [mesh_shape[other] for other in range(axis + 1, len(dim_of)) if dim_of[other] == dim_of[axis]]
            factor = getattr(placement, "split_factor", 1)
            if factor == 1:
                words.append(f"S{placement.dim}")
            elif factor == math.prod(later):
                words.append(f"Shard({placement.dim}, shard_order={len(later)})")
            else:
                words.append(f"Shard({placement.dim}, split_factor={factor})")
        elif type(placement).__name__ == "Partial":
            words.append(f"P({getattr(placement, 'reduce_op', 'sum')})")
        elif type(placement).__name__ == "Replicate":
            words.append("R")
        else:
            raise InputError.at(key, f"the placement {placement!r} is not Shard, Replicate or Partial")
    return tuple(words)


def laid_out(
    shape: Sequence[int], dtype: torch.dtype, mesh: DeviceMesh, placements: Sequence[Placement], group: Any, key: str
) -> Held:
    members = {rank: place for place, rank in enumerate(dist.get_process_group_ranks(group))}
    ranks = mesh.mesh.flatten().tolist()
    if outside := [rank for rank in ranks if rank not in members]:
        raise InputError.at(key, f"its mesh has ranks {outside}, which the process group lacks")
    mesh_shape = tuple(mesh.mesh.shape)
    words = _placements(placements, mesh_shape, len(shape), key)
    return Held(tuple(shape), dtype_name(dtype, key), mesh_shape, tuple(members[rank] for rank in ranks), words)


def held_by_name(tensors: Mapping[str, torch.Tensor] | None, group: Any, side: str) -> dict[str, Held]:
    if not isinstance(tensors, Mapping | None):
        raise InputError.at(side, f"expected a dict from names to tensors, found a {type(tensors).__name__}")
    found = {}
    for name, tensor in (tensors or {}).items():
        key = f"{side}[{name!r}]"
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            raise InputError.at(key, f"expected a name and a tensor, found a {type(tensor).__name__}")
        if isinstance(tensor, DTensor):
            found[name] = laid_out(tensor.shape, tensor.dtype, tensor.device_mesh, tensor.placements, group, key)
        else:
            found[name] = Held(tuple(tensor.shape), dtype_name(tensor.dtype, key))
    return found


def _over_submeshes(views: Mapping[int, Held]) -> Held | None:
    """One layout, if the ranks give the same on parallel slices of a mesh, as `mesh["tp"]` is. Each is a replica."""
    slices = list(dict.fromkeys(views.values()))
    ranks = [rank for held in slices for rank in held.ranks]
    alike = len({replace(held, ranks=()) for held in slices}) == 1
    if len(slices) == 1 or not alike or sorted(ranks) != sorted(views):
        return None
    if any(rank not in held.ranks for rank, held in views.items()):
        return None
    first = slices[0]
    return Held(first.shape, first.dtype, (len(slices), *first.mesh_shape), tuple(ranks), ("R", *first.placements))


def agreed(by_rank: Sequence[Mapping[str, Held]], side: str, replicas: bool) -> dict[str, Held]:
    """What all ranks say of each tensor, in the order in which they first name it. `replicas` allows slices."""
    givers: dict[str, list[int]] = {}
    for rank, tensors in enumerate(by_rank):
        for name in tensors:
            givers.setdefault(name, []).append(rank)
    merged = {}
    for name, ranks in givers.items():
        if replicas and (stacked := _over_submeshes({rank: by_rank[rank][name] for rank in ranks})):
            merged[name] = stacked
            continue
        key, first = f"{side}[{name!r}]", by_rank[ranks[0]][name]
        for rank in ranks:
            if by_rank[rank][name] != first:
                raise InputError.at(key, f"rank {ranks[0]} has {first}, but rank {rank} has {by_rank[rank][name]}")
        if absent := sorted(set(first.ranks) - set(ranks)):
            raise InputError.at(key, f"ranks {absent} are in its mesh, but do not give it")
        merged[name] = first if first.ranks else Held(first.shape, first.dtype, (len(ranks),), tuple(ranks), ("R",))
    return merged


def tensor_list(src: Mapping[str, Held], dst: Mapping[str, Held]) -> list[dict[str, Any]]:
    """The job's `tensors`: those of `dst`."""
    if not dst:
        raise InputError.at("dst", "no rank gives a tensor to fill")
    entries = []
    for name, target in dst.items():
        if name not in src:
            raise InputError.at(f"dst[{name!r}]", "no rank has a source of this name")
        if src[name].shape != target.shape:
            raise InputError.at(
                f"dst[{name!r}]", f"it is {list(target.shape)}, but its source is {list(src[name].shape)}"
            )
        entries.append({"name": name, "shape": list(target.shape), "src": src[name].side(), "dst": target.side()})
    return entries


def named_layout(by_rank: Sequence[Mapping[str, Held]], given: Mapping[str, Any] | str | None, side: str) -> Any:
    """A side of a whole-model job. What `given` leaves out is read off the tensors."""
    layout: dict[str, Any] = {"layout": given} if isinstance(given, str) else dict(given or {})
    floats = [held for tensors in by_rank for held in tensors.values() if "float" in held.dtype]
    if not floats:
        raise InputError.at(side, "no rank gives any weights")
    largest = max(floats, key=lambda held: math.prod(held.shape))
    layout.setdefault("dtype", largest.dtype)
    layout.setdefault("ranks", list(largest.ranks) or [rank for rank, tensors in enumerate(by_rank) if tensors])
    if "layout" not in layout:
        if largest.placements in (("S0",), ("R", "S0")):
            layout.update(layout="fsdp2", parallel={"shard": largest.mesh_shape[-1]})
        elif set(largest.placements) <= {"R"}:
            layout["layout"] = "hf"
        else:
            raise InputError.at(f"{side}_layout", f"name one: {list(largest.placements)} is neither fsdp2 nor hf")
    return layout
