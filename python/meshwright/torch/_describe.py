"""Any `nn.Module` as a job's model."""

import contextlib
import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from meshwright import _pictures, _requests
from meshwright._errors import InputError
from meshwright.torch._kernels import tensors_in
from meshwright.torch._layouts import dtype_name
from meshwright.torch._trace import PASSES, Layer, Output, Tracer

_MOST_ROWS_SHOWN = 200


@dataclass(repr=False)
class Description:
    """What `describe` found. Give it to `sim`, `search` or `sweep` as `model`.

    Attributes:
        name: The module's class.
        layers: In the order in which they run.
        micro: The example's microbatch, which the layers' figures are for.
        seq: The example's tokens in a sample, if its first input is token ids.
        dtype: Of most of the weights. A job in another precision scales the bytes.
        notes: What could not be traced, or was assumed.
    """

    name: str
    layers: list[Layer]
    micro: int
    seq: int | None
    dtype: torch.dtype
    notes: list[str] = field(default_factory=list)
    result_bytes: int = 0

    @property
    def parameters(self) -> int:
        """Tied weights count once."""
        return sum(layer.parameters for layer in self.layers)

    @property
    def forward_flops(self) -> int:
        return sum(layer.forward_flops for layer in self.layers)

    @property
    def flops(self) -> int:
        """Of the example's forward and backward passes, as `FlopCounterMode` counts them."""
        return sum(layer.flops for layer in self.layers)

    @property
    def saved_bytes(self) -> int:
        """What autograd keeps of the example's forward pass, weights aside."""
        return sum(layer.saved_bytes for layer in self.layers)

    @property
    def shared_outputs(self) -> dict[str, list[str]]:
        """The layers whose output several others read, as an encoder's or a mask, each with its readers."""
        return {
            name: [self.layers[reader].name for reader in outputs[0].readers]
            for index in range(len(self.layers))
            for name, outputs in self._outputs_of(index).items()
            if outputs and len(outputs[0].readers) > 1
        }

    def _outputs_of(self, index: int) -> dict[str, list[Output]]:
        """A job's layer has one output, so tensors that have other readers become layers of their own: `name:1`."""
        layer = self.layers[index]
        groups: dict[tuple[Any, ...], list[Output]] = {}
        for output in layer.outputs:
            groups.setdefault((tuple(output.readers), output.gradient), []).append(output)
        ranked = sorted(
            groups.values(), key=lambda group: (not group[0].gradient, group[0].readers[-1], len(group[0].readers))
        )
        return {f"{layer.name}:{place}" if place else layer.name: group for place, group in enumerate(ranked or [[]])}

    def _output_keys(self, outputs: Sequence[Output], result_bytes: int) -> dict[str, Any]:
        dtype = outputs[0].dtype if outputs else self.dtype
        size = sum(output.bytes for output in outputs) or result_bytes
        grows = not outputs or any(output.varies for output in outputs)
        count = max(1, size // dtype.itemsize // (self.micro if grows else 1))
        keys: dict[str, Any] = {"output": ["micro", count] if grows else [count]}
        return keys if dtype == self.dtype else {**keys, "dtype": dtype_name(dtype, "model")}

    def to_dict(self) -> dict[str, Any]:
        """As a job's `model`, which may be saved as JSON or YAML for the command line."""
        entries: list[dict[str, Any]] = []
        inputs: list[list[tuple[bool, str]]] = [[] for _ in self.layers]
        first_alike: dict[str, str] = {}
        for index, layer in enumerate(self.layers):
            costs = {
                "parameters": layer.parameters - layer.frozen,
                "frozen": layer.frozen,
                "activations": layer.saved_bytes - layer.saved_input_bytes,
                "kernels": {name: [kernel.to_dict() for kernel in layer.fused[name]] for name in PASSES},
            }
            alike = first_alike.setdefault(repr(costs), layer.name)
            last = index == len(self.layers) - 1
            for name, outputs in self._outputs_of(index).items():
                entry = {"name": name, **self._output_keys(outputs, self.result_bytes if last else 0)}
                if name == layer.name:
                    # The hidden state is the last input that has a gradient.
                    reads = [source for _, source in sorted(inputs[index], key=lambda each: each[0])]
                    follows = reads.pop() if reads else False
                    entry.update(costs if alike == name else {"like": alike}, follows=follows, reads=reads)
                    entry["aside"] = not last and layer.parameters == 0 and layer.flops == 0
                else:
                    entry.update(follows=layer.name if outputs[0].gradient else False, aside=True)
                entries.append(entry)
                for reader in outputs[0].readers if outputs else ():
                    inputs[reader].append((outputs[0].gradient, name))
        example = {"micro": self.micro, "seq": self.seq or 1, "dtype": dtype_name(self.dtype, "model")}
        return {"name": self.name, **example, "layers": entries}

    def split_spec(self, stages: int, *, to: str = "pytorch", **keys: Any) -> dict[str, Any]:
        """The split into stages whose slowest is fastest, as a framework's pipeline takes it.

        Args:
            stages: How many.
            to: "pytorch" gives `{name: SplitPoint.BEGINNING}` for `torch.distributed.pipelining.pipeline`, and
                "paddle" gives `{name: SplitPoint.END}` for `paddle.distributed.parallelize`; "END" without Paddle.
            **keys: More keys of the job, such as `cluster` and `batch`.
        """
        if to not in ("pytorch", "paddle"):
            raise InputError.at("to", f"expected pytorch or paddle, found {to!r}")
        job = {
            "model": self,
            "batch": {"micro": self.micro},
            "parallel": {"pp": stages},
            "pipeline": {"split_spec": "balanced"},
        }
        # A framework can split only at a module's first call.
        calls = Counter(layer.name.partition("@")[0] for layer in self.layers)
        names = [[name for name in stage if calls[name] == 1] for stage in _requests.plan(job, **keys).stages]
        if not all(names):
            raise InputError.at("stages", f"one of {stages} stages has no module of its own to split at")
        if to == "pytorch":
            from torch.distributed.pipelining import SplitPoint

            return {stage[0]: SplitPoint.BEGINNING for stage in names[1:]}
        try:
            from paddle.distributed import SplitPoint as PaddlePoint

            end = PaddlePoint.END
        except ImportError:
            end = "END"
        # Paddle sends on the result of the module that it splits after, which must be the hidden state.
        hidden = {layer.name for layer in self.layers if any(output.gradient for output in layer.outputs)}
        return {([name for name in stage if name in hidden] or stage)[-1]: end for stage in names[:-1]}

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "layer": layer.name,
                "parameters": layer.parameters,
                "flops": layer.flops,
                "saved_bytes": layer.saved_bytes,
                "output_bytes": sum(output.bytes for output in layer.outputs),
                "kernels": sum(len(getattr(layer, name)) for name in PASSES),
            }
            for layer in self.layers
        ]

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each layer."""
        import pandas

        return pandas.DataFrame(self._rows())

    def __repr__(self) -> str:
        figures = f"{self.parameters:,} parameters, {self.flops:.3g} FLOPs and {_pictures.size(self.saved_bytes)} saved"
        layers = f"{len(self.layers)} layer{'s' * (len(self.layers) > 1)}"
        return "\n".join([f"{self.name}: {layers}, {figures} at microbatch {self.micro}", *self.notes])

    def _repr_html_(self) -> str:
        return _pictures.table([{"": line} for line in repr(self).splitlines()], 9) + _pictures.table(
            self._rows(), _MOST_ROWS_SHOWN
        )


@contextlib.contextmanager
def _as_in_training() -> Iterator[None]:
    """With gradients and plain operators, whatever the caller has set, and no trace of it left."""
    log = logging.getLogger("torch._subclasses.fake_tensor")  # it prints each error that it raises
    was_disabled, log.disabled = log.disabled, True
    had_onednn = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)  # its LSTM is one operator, which hides the matmuls
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.compiler.set_stance("force_eager"):
            yield
    finally:
        torch._C._set_mkldnn_enabled(had_onednn)
        log.disabled = was_disabled


def _traced(
    module: nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dtype: torch.dtype | None,
    layers: Sequence[str] | None,
) -> Tracer:
    failures = []
    # Code may branch on real indices and masks, but code that writes fake values into a real tensor needs all fake.
    for all_fake in (False, True):
        tracer = Tracer(module, dtype, all_fake)
        try:
            with _as_in_training():
                tracer.run(args, kwargs, layers)
            return tracer
        except Exception as error:
            failures.append((len(tracer.layers), all_fake, tracer.place or type(module).__name__, error))
    *_, place, failure = max(failures, key=lambda each: each[:2])
    cause = f"{type(failure).__name__}: {(str(failure).splitlines() or [''])[0]}"
    if type(failure).__name__ in ("DataDependentOutputException", "DynamicOutputShapeException"):
        cause = f"{getattr(failure, 'func', 'an op')} needs the values of a tensor that depends on the weights"
    raise InputError.at(place, f"it cannot be traced: {cause}") from failure


def describe(
    module: nn.Module,
    /,
    *inputs: Any,
    dtype: torch.dtype | None = None,
    layers: Sequence[str] | None = None,
    **named_inputs: Any,
) -> Description:
    """Traces a module's forward and backward passes on fake tensors, so its weights may be on the meta device.

    The module is left as it was. Put it in the mode that you train in.

    Args:
        module: Any module.
        *inputs: An example call's arguments. The first dim of the first tensor is the microbatch.
        dtype: Trace as if the weights and inputs had this floating type.
        layers: Globs for the submodules that count as layers; by default the blocks of each list of blocks.
        **named_inputs: The call's keyword arguments.

    Raises:
        InputError: Something cannot be traced. Its `key` is the submodule's name.
    """
    if not isinstance(module, nn.Module):
        raise InputError.at("module", f"expected an nn.Module, found a {type(module).__name__}")
    tensors = [tensor for tensor in tensors_in((inputs, named_inputs)) if tensor.dim() > 0]
    if not tensors or len(tensors[0]) == 0:
        raise InputError.at("inputs", "give an example call with a tensor, whose first dim is the microbatch")
    patterns = [layers] if isinstance(layers, str) else layers
    module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
    for pattern in patterns or ():
        if not any(fnmatchcase(name, pattern) for name, _ in module.named_modules() if name):
            children = ", ".join(name for name, _ in module.named_children()) or "none"
            raise InputError.at("layers", f"no submodule matches {pattern!r}; the module's own are {children}")
    tracer = _traced(module, inputs, named_inputs, dtype, patterns)
    notes = [
        f"{op} (in {layer or tracer.layers[0].name}) has no known cost: "
        "only its memory traffic, and FLOPs that it registers, are counted."
        for op, layer in tracer.untraced.items()
    ]
    if tracer.unused:
        notes.append(
            f"The example uses none of {', '.join(tracer.unused[:5])}{' and more' * (len(tracer.unused) > 5)}."
        )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    weights: Counter[torch.dtype] = Counter()
    for parameter in module.parameters():
        weights[parameter.dtype] += parameter.numel() if parameter.is_floating_point() else 0
    first = tensors[0]
    return Description(
        name=type(module).__name__,
        layers=tracer.layers,
        micro=len(first),
        seq=first.shape[1] if first.dim() == 2 and not first.is_floating_point() else None,
        dtype=dtype or (weights.most_common(1)[0][0] if weights else torch.float32),
        notes=notes,
        result_bytes=tracer.result_bytes,
    )
