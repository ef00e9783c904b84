"""What one of PyTorch's operators costs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

_MATMULS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "addmm": 1, "baddbmm": 1}  # where the first factor stands
_NO_TRAFFIC = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh"}
_GATHERS = {"embedding", "index", "index_select", "gather", "nll_loss_forward"}
_SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "fill_", "zero_"}
_GROUPED_MATMULS = {"_grouped_mm", "_scaled_grouped_mm"}
_KNOWN_NAMESPACES = ("aten", "prim", "prims", "profiler")
# Operators whose time is arithmetic, not memory traffic.
_ARITHMETIC = re.compile(r"mm$|conv(olution|_)|linear$|rnn|lstm|fft|linalg_(?!vector_norm)|dist(_|$)|attention")


@dataclass(frozen=True)
class Kernel:
    """One launch, at the example's microbatch.

    Attributes:
        name: PyTorch's operator.
        kind: "matmul" (convolutions too), "attention" or "memory"; "elementwise" is several of the last, fused.
        shape: Batch, m, n and k. For attention: heads in all, queries, keys and width.
        grows: Which of "batch", "m" and "k" grows with the microbatch, or "nothing".
        flops: As `FlopCounterMode` counts them, which is without regard to a causal mask.
        causal: The kernel skips the half of those that the mask hides.
        bytes: Memory traffic that grows with the microbatch.
        fixed_bytes: That of weights.
    """

    name: str
    kind: str = "memory"
    shape: tuple[int, ...] = ()
    grows: str = "batch"
    flops: int = 0
    causal: bool = False
    bytes: int = 0
    fixed_bytes: int = 0

    def to_dict(self) -> dict[str, Any]:
        """As a job lists it."""
        keys = {"name": self.name, "grows": self.grows, "bytes": self.bytes, "fixed_bytes": self.fixed_bytes}
        if self.kind != "memory":
            keys["kind"] = self.kind
        if self.flops:
            keys.update(shape=list(self.shape), flops=self.flops // 2 if self.causal else self.flops)
        return keys


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def size_of(tensor: Tensor) -> int:
    """What an expanded tensor repeats counts once."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride != 0 or size == 0)
    return int(math.prod(sizes) * tensor.element_size())


def has_known_cost(operator: Any) -> bool:
    name = operator.overloadpacket.__name__
    counted = operator.overloadpacket in flop_registry or name in _GROUPED_MATMULS
    return operator.namespace in _KNOWN_NAMESPACES and (counted or not _ARITHMETIC.search(name))


def read_by(name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[tuple[Tensor, int]]:
    """The tensors that an operator reads, and the bytes of each."""
    most = sum(map(size_of, outputs)) if name in _GATHERS else math.inf
    return [] if name in _SHAPE_ONLY else [(tensor, int(min(size_of(tensor), most))) for tensor in inputs]


def _convolution(kernel: Kernel, weight: Tensor, grows: str) -> Kernel:
    """As the matmul that it amounts to."""
    outputs, depth = weight.shape[0], math.prod(weight.shape[1:])
    rows = max(1, kernel.flops // (2 * outputs * depth))
    return replace(
        kernel,
        kind="matmul",
        shape=(1, outputs, depth, rows) if grows == "k" else (1, rows, outputs, depth),
        grows=grows,
    )


def _grouped_matmul(kernel: Kernel, left: Tensor, right: Tensor, result: Tensor) -> Kernel:
    """The experts of an MoE layer, with the tokens spread evenly over them."""
    groups = max(len(tensor) if tensor.dim() == 3 else 1 for tensor in (left, right, result))
    m, n, k = left.shape[-2], right.shape[-1], left.shape[-1]
    flops = 2 * m * n * k * (groups if left.dim() == right.dim() == 3 else 1)
    if left.dim() == right.dim() == 2:
        return replace(kernel, kind="matmul", shape=(groups, m, n, -(-k // groups)), grows="k", flops=flops)
    rows = m if left.dim() == 3 else -(-m // groups)
    return replace(kernel, kind="matmul", shape=(groups, rows, n, k), grows="m", flops=flops)


def kernels_of(
    operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any, varies: Callable[[Tensor], bool]
) -> list[Kernel]:
    """None for a view. `varies` says whether a tensor comes from the inputs, and not from weights alone."""
    name = operator.overloadpacket.__name__
    inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
    if operator.is_view or name in _NO_TRAFFIC or not (outputs or operator._schema.is_mutable):
        return []
    touched = outputs * 2 if name in _GATHERS else outputs if name in _SHAPE_ONLY else inputs + outputs
    growing = any(map(varies, inputs))
    total = sum(map(size_of, touched))
    fixed = sum(size_of(tensor) for tensor in touched if not varies(tensor))
    count = flop_registry.get(operator.overloadpacket)
    flops = int(count(*args, **kwargs, out_val=result)) if count else 0
    kernel = Kernel(name, grows="batch" if growing else "nothing", flops=flops, bytes=total - fixed, fixed_bytes=fixed)
    if name in _GROUPED_MATMULS:
        return [_grouped_matmul(kernel, args[0], args[1], outputs[0])]
    if flops == 0:
        return [kernel]
    if name in _MATMULS:
        left, right = args[_MATMULS[name] : _MATMULS[name] + 2]
        batch = left.shape[0] if left.dim() == 3 else 1
        grows = "nothing" if not growing else "batch" if left.dim() == 3 else "m" if varies(outputs[0]) else "k"
        return [
            replace(kernel, kind="matmul", shape=(batch, left.shape[-2], right.shape[-1], left.shape[-1]), grows=grows)
        ]
    if "attention" in name:
        named = {**dict(zip((each.name for each in operator._schema.arguments), args, strict=False)), **kwargs}
        query, key = named["query"], named["key"]
        shape = (math.prod(query.shape[:-2]), query.shape[-2], key.shape[-2], query.shape[-1])
        return [replace(kernel, kind="attention", shape=shape, causal=bool(named.get("is_causal")))]
    if name == "convolution_backward":
        wanted = [grows for grows, asked in zip("mk", args[-1], strict=False) if asked]
        share = replace(kernel, flops=flops // len(wanted), bytes=kernel.bytes // len(wanted))
        return [_convolution(share, args[2], grows) for grows in wanted]
    if "convolution" in name:
        return [_convolution(kernel, args[1], "m")]
    return [replace(kernel, kind="matmul")]
