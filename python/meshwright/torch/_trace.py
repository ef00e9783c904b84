"""Runs a module forward and backward on fake weights, and notes what each layer does."""

import bisect
import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from meshwright.torch._fusion import Access, Launch, fused
from meshwright.torch._kernels import Kernel, has_known_cost, kernels_of, read_by, size_of, tensors_in

__all__ = ["PASSES", "Kernel", "Layer", "Output", "Tracer", "layer_modules"]

PASSES = ("forward", "backward_input", "backward_weight")
_STACKS = (nn.ModuleList, nn.Sequential, nn.ModuleDict)


@dataclass
class Output:
    """A tensor that later layers read."""

    bytes: int
    dtype: torch.dtype
    gradient: bool
    varies: bool  # with the inputs, and so with the microbatch
    readers: list[int] = field(default_factory=list)


@dataclass
class Layer:
    """One call of a submodule, with whatever its parent computes before the next such call.

    Attributes:
        name: The submodule's. A second call of it is `name@2`.
        parameters: The elements of the weights that it is the first to use.
        frozen: Those of them that need no gradient.
        saved_bytes: What autograd keeps for the backward pass, weights aside.
        forward: Its kernels, as are `backward_input` and `backward_weight`.
        fused: By those three names, the kernels once small operators are joined. A job is priced by these.
    """

    name: str
    parameters: int = 0
    frozen: int = 0
    saved_bytes: int = 0
    forward: list[Kernel] = field(default_factory=list, repr=False)
    backward_input: list[Kernel] = field(default_factory=list, repr=False)
    backward_weight: list[Kernel] = field(default_factory=list, repr=False)
    fused: dict[str, list[Kernel]] = field(default_factory=dict, repr=False)
    outputs: list[Output] = field(default_factory=list, repr=False)
    saved_input_bytes: int = field(default=0, repr=False)  # of `saved_bytes`, what earlier layers made

    @property
    def forward_flops(self) -> int:
        return sum(kernel.flops for kernel in self.forward)

    @property
    def flops(self) -> int:
        """Forward and backward."""
        return self.forward_flops + sum(kernel.flops for kernel in self.backward_input + self.backward_weight)


def _is_stack_of_blocks(module: nn.Module) -> bool:
    kinds = [type(child) for child in module.children() if next(child.children(), None) is not None]
    return isinstance(module, _STACKS) and len(kinds) > len(set(kinds))


def layer_modules(module: nn.Module, patterns: Sequence[str] | None) -> Iterator[tuple[str, nn.Module]]:
    """The blocks of each list of blocks, and the modules beside those lists."""

    def within(parent: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
        for name, child in parent._modules.items():
            if child is None:
                continue
            inner = (f"{prefix}{name}.{part}" for part, _ in child.named_modules() if part)
            if patterns is not None:
                whole = any(fnmatchcase(prefix + name, pattern) for pattern in patterns)
                opens = not whole and any(fnmatchcase(part, pattern) for part in inner for pattern in patterns)
            elif isinstance(parent, _STACKS) and not isinstance(parent, nn.ModuleDict):
                opens = isinstance(child, nn.ModuleList) or any(map(_is_stack_of_blocks, child.modules()))
            else:
                opens = any(
                    isinstance(each, nn.ModuleList | nn.ModuleDict) or _is_stack_of_blocks(each)
                    for each in child.modules()
                )
            yield from within(child, f"{prefix}{name}.") if opens else [(prefix + name, child)]

    return within(module, "")


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Tracer(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    """One trace. Tensors that depend on no weight stay real unless `all_fake`, so code may branch on a mask."""

    def __init__(self, module: nn.Module, dtype: torch.dtype | None, all_fake: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.layers: list[Layer] = []
        self.untraced: dict[str, str] = {}  # operators of unknown cost, and the first layer of each
        self.unused: list[str] = []
        self.place = ""  # the innermost module that is running
        self.result_bytes = 0
        self._module, self._dtype, self._all_fake = module, dtype, all_fake
        self._fake = FakeTensorMode(allow_non_fake_inputs=True)
        self._weights: dict[int, tuple[str, Tensor]] = {}  # by storage; those that no layer has used yet
        self._state: set[int] = set()
        self._varying: set[int] = set()
        self._made_by: dict[int, int] = {}
        self._outputs: dict[int, Output] = {}
        self._saved: set[int] = set()
        self._alive: list[Any] = []  # so that no storage's address comes twice
        self._first_nodes: list[int] = []  # of each layer, autograd's number for its first node
        self._launches: dict[tuple[int, str], list[Launch]] = defaultdict(list)  # by layer and pass
        self._depth = 0
        self._backward = False

    def _stand_in(self, tensor: Tensor, fake: bool) -> Tensor:
        dtype = self._dtype if self._dtype and tensor.is_floating_point() else tensor.dtype
        if not (fake or self._all_fake or tensor.is_meta or isinstance(tensor, FakeTensor)):
            return tensor.detach().to("cpu", dtype, copy=True).requires_grad_(tensor.requires_grad)
        with self._fake:
            return torch.empty(tensor.shape, dtype=dtype, device="cpu").requires_grad_(tensor.requires_grad)

    def _stand_ins(self) -> dict[str, Tensor]:
        state = {}
        for name, parameter in self._module.named_parameters():
            state[name] = self._stand_in(parameter, fake=True)
            self._weights[_storage(state[name])] = (name, state[name])
        for name, buffer in self._module.named_buffers():
            state[name] = self._stand_in(buffer, fake=buffer.is_floating_point())
        self._state = {_storage(tensor) for tensor in state.values()}
        return state

    def _varies(self, tensor: Tensor) -> bool:
        return _storage(tensor) in self._varying

    def _enter(self, names: list[str], *_: Any) -> None:
        self._depth += 1
        if self._depth > 1 or self._backward:
            return
        # A module that has several names, as a shared embedding does, takes them in turn.
        taken = {layer.name for layer in self.layers}
        repeats = (f"{names[-1]}@{call}" for call in itertools.count(2))
        name = next(name for name in itertools.chain(names, repeats) if name not in taken)
        if self.layers[-1].name == "":
            self.layers[-1].name = name
        else:
            self._begin(name)

    def _begin(self, name: str) -> None:
        self.layers.append(Layer(name))
        self._first_nodes.append(torch.autograd._get_sequence_nr())

    def _leave(self, *_: Any) -> None:
        self._depth -= 1

    @contextlib.contextmanager
    def _hooks(self, patterns: Sequence[str] | None) -> Iterator[None]:
        names: dict[nn.Module, list[str]] = {}
        for name, child in layer_modules(self._module, patterns):
            names.setdefault(child, []).append(name)
        places: list[str] = []

        def arrive(name: str, *_: Any) -> None:
            places.append(name)
            self.place = name

        def depart(*_: Any) -> None:
            places.pop()
            self.place = places[-1] if places else ""

        with contextlib.ExitStack() as hooks:
            for child, own in names.items():
                hooks.enter_context(child.register_forward_pre_hook(functools.partial(self._enter, own)))
                hooks.enter_context(child.register_forward_hook(self._leave))
            for name, child in self._module.named_modules():
                hooks.enter_context(child.register_forward_pre_hook(functools.partial(arrive, name)))
                hooks.enter_context(child.register_forward_hook(depart))
            yield

    def _save(self, tensor: Tensor) -> Tensor:
        storage, layer = _storage(tensor), self.layers[-1]
        if storage not in self._state and storage not in self._saved:
            self._saved.add(storage)
            size = tensor.untyped_storage().nbytes()
            layer.saved_bytes += size
            layer.saved_input_bytes += (
                size if self._made_by.get(storage, len(self.layers)) < len(self.layers) - 1 else 0
            )
        return tensor

    def _read(self, tensor: Tensor) -> None:
        storage, index = _storage(tensor), len(self.layers) - 1
        if weight := self._weights.pop(storage, None):
            self._count(self.layers[index], weight[1])
        source = self._made_by.get(storage, index)
        if source == index:
            return
        if storage not in self._outputs:
            self._outputs[storage] = Output(0, tensor.dtype, tensor.requires_grad, self._varies(tensor))
            self.layers[source].outputs.append(self._outputs[storage])
        output = self._outputs[storage]
        output.bytes = max(output.bytes, size_of(tensor))
        if index not in output.readers:
            output.readers.append(index)

    @staticmethod
    def _count(layer: Layer, weight: Tensor) -> None:
        layer.parameters += weight.numel()
        layer.frozen += 0 if weight.requires_grad else weight.numel()

    def _access(self, tensor: Tensor, size: int) -> Access:
        whole = tensor.untyped_storage().nbytes()
        return Access(_storage(tensor), int(tensor.storage_offset()), size, whole, self._varies(tensor))

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
        if not outputs and not func._schema.is_mutable:
            return result
        self._alive += [tensor.untyped_storage() for tensor in inputs + outputs]
        node = torch._C._current_autograd_node() if self._backward else None
        index = bisect.bisect_right(self._first_nodes, node._sequence_nr()) - 1 if node else len(self.layers) - 1
        index = max(index, 0)
        layer = self.layers[index]
        for_weights = node is not None and _makes_weight_gradient(func, args, outputs, node, self._varies)
        if any(map(self._varies, inputs)) and not for_weights:
            self._varying.update(map(_storage, outputs))
        if not self._backward:
            for tensor in inputs:
                self._read(tensor)
            for storage in map(_storage, outputs):
                if storage not in self._state:
                    self._made_by[storage] = index if not func.is_view else self._made_by.get(storage, index)
        if not has_known_cost(func):
            self.untraced.setdefault(str(func.overloadpacket), layer.name)
        for kernel in kernels_of(func, args, kwargs or {}, result, self._varies):
            late = for_weights or kernel.grows == "k"
            which = PASSES[1 + late if self._backward else 0]
            getattr(layer, which).append(kernel)
            reads = [self._access(*read) for read in read_by(kernel.name, inputs, outputs)]
            writes = [self._access(tensor, size_of(tensor)) for tensor in outputs]
            self._launches[index, which].append(Launch(kernel, reads, writes))
        return result

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any], patterns: Sequence[str] | None) -> None:
        state = self._stand_ins()
        trained = [tensor for tensor in state.values() if tensor.requires_grad]
        # Indices and masks stay real. Anything larger need not be.
        args, kwargs = tree_map_only(
            Tensor, lambda each: self._stand_in(each, each.is_floating_point()), (args, kwargs)
        )
        inputs = tensors_in((args, kwargs))
        self._varying.update(map(_storage, inputs))
        self._begin("")
        keeping = torch.autograd.graph.saved_tensors_hooks(self._save, lambda tensor: tensor)
        fakeness = self._fake if self._all_fake else contextlib.nullcontext()
        # The backward pass stays inside, since checkpointing calls the modules again.
        stand_ins = torch.nn.utils.stateless._reparametrize_module(self._module, state, tie_weights=True)
        with torch.enable_grad(), self._hooks(patterns), stand_ins, fakeness:
            with self, keeping:
                result = self._module(*args, **kwargs)
            results = _results(result)
            self.result_bytes = sum(map(size_of, results))
            seeds = [self._stand_in(tensor, fake=True).detach() for tensor in results if tensor.requires_grad]
            self._varying.update(map(_storage, seeds))
            self._backward = True
            if seeds:
                wanted = trained + [tensor for tensor in inputs if tensor.requires_grad]
                with self:
                    torch.autograd.grad(
                        [each for each in results if each.requires_grad], wanted, seeds, allow_unused=True
                    )
        self.layers[0].name = self.layers[0].name or type(self._module).__name__
        for index, layer in enumerate(self.layers):
            kernels = fused([self._launches[index, which] for which in PASSES], set(self._outputs))
            layer.fused = dict(zip(PASSES, kernels, strict=True))
        for name, weight in self._weights.values():
            self.unused.append(name)
            owners = [layer for layer in self.layers if name.startswith(layer.name + ".")]
            self._count(owners[0] if owners else self.layers[-1], weight)


def _results(result: Any) -> list[Tensor]:
    """What the backward pass starts from: the loss if there is one, and never a cache."""
    for name in ("loss", "logits"):
        value = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
        if isinstance(value, Tensor):
            return [value]
    return tensors_in(dict(result) if isinstance(result, Mapping) else result)


def _makes_weight_gradient(
    operator: Any, args: Sequence[Any], outputs: Sequence[Tensor], node: Any, varies: Any
) -> bool:
    """Whether a backward op sums over the microbatch, to give something of a weight's shape."""
    name = operator.overloadpacket.__name__
    if name == "embedding_dense_backward" or (name == "_grouped_mm" and args[0].dim() == args[1].dim() == 2):
        return True
    if name != "mm" or not all(map(varies, args[:2])):
        return False
    # A product of two activations has two such gradients too, but neither leads to a weight.
    following = [each for each, _ in node.next_functions if each is not None]
    for _ in range(4):
        if any(hasattr(each, "variable") and each.variable.numel() == outputs[0].numel() for each in following):
            return True
        following = [each.next_functions[0][0] for each in following if len(each.next_functions) == 1]
        following = [each for each in following if each is not None]
    return False
