"""Runs reshard plans on live tensors, over the caller's process group."""

import hashlib
import socket
import statistics
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement

from meshwright._call import call
from meshwright._documents import plain
from meshwright._errors import InputError, RunError
from meshwright._result import Result
from meshwright.torch import _layouts, _memory, _ranks
from meshwright.torch._replay import Replay

# A reduction over sends and receives needs somewhere to receive, as a library's does.
_LEAST_STAGE, _MOST_STAGE = 64 << 10, 8 << 20
_MOST_KEPT_PLANS = 256


def _local(tensor: Tensor) -> Tensor:
    return (tensor._local_tensor if isinstance(tensor, DTensor) else tensor).detach()


def _libraries(meshes: Iterable[DeviceMesh], group: Any) -> dict[tuple[int, ...], Any]:
    """The caller's groups, by their ranks."""
    places = {rank: place for place, rank in enumerate(dist.get_process_group_ranks(group))}
    groups = [each for mesh in meshes if mesh.get_coordinate() is not None for each in mesh.get_all_groups()]
    return {tuple(places[rank] for rank in dist.get_process_group_ranks(each)): each for each in [*groups, group]}


class _Step:
    """A job, planned, and this rank's part of it. It holds no tensors."""

    def __init__(self, job: dict[str, Any], group: Any) -> None:
        self.keys = call("rank_step", Result, {"rank": dist.get_rank(group)}, job, progress=False).to_dict()
        self.arrays: list[dict[str, Any]] = self.keys["arrays"]
        limit = self.keys["max_scratch"]
        spare = _MOST_STAGE if limit is None else limit - self.keys["scratch_bytes"]
        self._stage_bytes = min(max(spare, _LEAST_STAGE), _MOST_STAGE) // 8 * 8

    def bind(self, local: Mapping[str, Tensor], group: Any, meshes: Iterable[DeviceMesh]) -> Replay:
        """`local` has a contiguous tensor for each of the plan's arrays, by its name: "src:weight"."""
        devices = {tensor.device for tensor in local.values() if tensor.numel() > 0}
        if len(devices) > 1 or any(device.type == "meta" for device in devices):
            raise InputError.at(
                "dst", f"a rank's tensors must have memory on one device, found {sorted(map(str, devices))}"
            )
        device = devices.pop() if devices else next((tensor.device for tensor in local.values()), torch.device("cpu"))
        on_gloo = _ranks.uses_gloo(group, device.type)
        if device.type != "cpu" and on_gloo:
            raise InputError.at("group", f"Gloo cannot send tensors on {device}; give a group of NCCL")
        arrays = []
        for array in self.arrays:
            if array["dtype"] is None or array["bytes"] == 0:
                fresh = _memory.empty([array["bytes"]], torch.uint8, device)
                arrays.append(fresh.zero_() if array["name"] else fresh)
            else:
                arrays.append(local[array["name"]].reshape(-1).view(torch.uint8))
        # Gloo's collectives are slower than its sends.
        libraries = {} if on_gloo else _libraries(meshes, group)
        return Replay(self.keys["calls"], arrays, group, libraries, self._stage_bytes)

    def check(self, local: Mapping[str, Tensor]) -> None:
        for array in self.arrays:
            if array["dtype"] is None or array["bytes"] == 0:
                continue
            side, _, name = array["name"].partition(":")
            tensor, wanted = local.get(array["name"]), f"{array['dtype']} {array['shape']}"
            if tensor is None:
                raise InputError.at(f"{side}[{name!r}]", f"missing; the layout gives this rank {wanted}")
            if list(tensor.shape) != array["shape"] or tensor.dtype != _layouts.DTYPES[array["dtype"]]:
                found = f"{tensor.dtype} {list(tensor.shape)}"
                raise InputError.at(f"{side}[{name!r}]", f"this rank holds {found}, but the layout gives it {wanted}")


def _one_job(jobs: Sequence[Any]) -> None:
    for rank, options in enumerate(jobs):
        if options != jobs[0]:
            key = next(key for key in {**jobs[0], **options} if options.get(key) != jobs[0].get(key))
            raise InputError.at(key, f"rank 0 gives {jobs[0].get(key)}, but rank {rank} gives {options.get(key)}")


def _one_plan(hashes: Sequence[str]) -> None:
    if len(set(hashes)) > 1:
        raise RunError(f"the ranks made different plans, {hashes}: their versions or cluster files differ")


class Transfer:
    """Plans once how to fill `dst` from `src`, and does it in place whenever it is called.

    Every rank of the group makes it and calls it. A rank gives the tensors that it has a part of, and may leave out
    the others. A plain tensor counts as replicated over the ranks that give it, and so do parallel slices of a
    mesh. Where types differ, values are cast.
    If the ranks disagree, each of them gets an `InputError`.

    Args:
        src: Tensors by name. Those that `dst` lacks are listed in `unused`.
        dst: The tensors to fill.
        group: A process group that holds every mesh; by default the world.
        model: A config, its path or a preset. With it, each side is a named layout whose tensors have that layout's
            names and fusions, such as an engine's `qkv_proj`.
        src_layout: As `src` in a weight-refresh job; by default fsdp2 or hf, as the DTensors show.
        dst_layout: Likewise, as in `{"layout": "vllm", "parallel": {"tp": 4}}`.
        **keys: More keys of the reshard job: `max_scratch`, `strategy` and `cluster`.

    Attributes:
        job: The reshard job. `meshwright.sim(move.job)` predicts this very plan.
        plan_hash: That plan's.
        predicted_time_s: Its time on the job's cluster.
        scratch_bytes: The most that the plan needs on a rank beside the tensors.
        unused: The names that this rank gave and the plan leaves out.
    """

    def __init__(
        self,
        src: Mapping[str, Tensor] | None,
        dst: Mapping[str, Tensor] | None,
        group: Any = None,
        *,
        model: Any = None,
        src_layout: Mapping[str, Any] | str | None = None,
        dst_layout: Mapping[str, Any] | str | None = None,
        **keys: Any,
    ) -> None:
        self._group = group = _ranks.whole_group(group)
        options = {"model": model, "src_layout": src_layout, "dst_layout": dst_layout, **keys}
        views = _ranks.gathered(
            lambda: (
                _layouts.held_by_name(src, group, "src"),
                _layouts.held_by_name(dst, group, "dst"),
                plain(options),
            ),
            group,
        )
        sources, targets, all_options = zip(*views, strict=True)
        _one_job(all_options)
        self.job = _job_of(sources, targets, all_options[0], replicas=True)
        sides = (("src", src or {}), ("dst", dst or {}))
        self._tensors = {f"{side}:{name}": tensor for side, tensors in sides for name, tensor in tensors.items()}
        _one_plan(_ranks.gathered(self._plan, group))
        self.plan_hash: str = self._step.keys["plan_hash"]
        self.predicted_time_s: float = self._step.keys["predicted_time_s"]
        self.scratch_bytes: int = self._step.keys["scratch_bytes"]

    def _plan(self) -> str:
        self._step = _Step(self.job, self._group)
        planned = {array["name"] for array in self._step.arrays}
        left_out = [name for name, tensor in self._tensors.items() if name not in planned and _local(tensor).numel()]
        self.unused = [name.partition(":")[2] for name in left_out]
        tensors = (each for each in self._tensors.values() if isinstance(each, DTensor))
        self._meshes = list({id(each.device_mesh): each.device_mesh for each in tensors}.values())
        self._tensors = {name: tensor for name, tensor in self._tensors.items() if name in planned}
        self._bound: list[Any] | None = None
        self._bind()
        return str(self._step.keys["plan_hash"])

    def _bind(self) -> None:
        """Makes the views again if a tensor has moved, as FSDP2's do at their first step."""
        local = {name: _local(tensor) for name, tensor in self._tensors.items()}
        places = [
            (each.data_ptr(), each.shape, each.stride(), each.untyped_storage().nbytes()) for each in local.values()
        ]
        if places == self._bound:
            return
        self._step.check(local)
        for name, tensor in local.items():
            if tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0:
                raise InputError.at(name, "its memory has been freed")
        # A tensor with gaps goes through a copy without them.
        self._staged = {name: (each, each.contiguous()) for name, each in local.items() if not each.is_contiguous()}
        local.update({name: staged for name, (_, staged) in self._staged.items()})
        self._replay = self._step.bind(local, self._group, self._meshes)
        self._bound = places

    def _bind_everywhere(self) -> None:
        try:
            self._bind()
            sound = True
        except Exception:
            sound = False
        if not _ranks.all_have(int(sound), self._group):
            _ranks.gathered(self._bind, self._group)

    def __call__(self, *, check: bool = True) -> None:
        """Fills `dst`, on the current stream.

        The ranks first tell each other that their tensors are still there, for which the host waits. `check=False`
        leaves that out; a rank that then fails leaves the others waiting.
        """
        self._bind_everywhere() if check else self._bind()
        # An engine's weights may be inference tensors, which nothing else may write.
        with torch.inference_mode():
            for tensor, staged in self._staged.values():
                staged.copy_(tensor)
            self._replay()
            for name, (tensor, staged) in self._staged.items():
                if name.startswith("dst:"):
                    tensor.copy_(staged)

    def measure(self, steps: int = 5, **options: Any) -> Result:
        """Times each op of some steps, and has rank 0 store the run beside its prediction, for `meshwright.compare`.

        Every rank calls it, and gets `run_id`, `time_s` and `predicted_time_s`. `db` and `label` are options.
        """
        _one_job(_ranks.gathered(lambda: {"steps": steps}, self._group))
        if steps < 1:
            raise InputError.at("steps", "must be at least 1")
        self()
        device = next((_local(tensor).device for tensor in self._tensors.values()), torch.device("cpu"))
        with torch.inference_mode():
            ends = [self._timed(device) for _ in range(steps)]
        own: dict[str, Any] = {"host": socket.gethostname(), "device": str(device), "steps": ends}
        ranks = _ranks.gathered(lambda: own, self._group)
        times = [max(max(rank["steps"][step], default=0.0) for rank in ranks) for step in range(steps)]
        typical = times.index(statistics.median_low(times))
        given = {
            **options,
            "backend": f"torch {dist.get_backend(self._group)}",
            "step_times_s": times,
            "ranks": [
                {"host": rank["host"], "device": rank["device"], "end_s": rank["steps"][typical]} for rank in ranks
            ],
        }
        first = dist.get_rank(self._group) == 0
        stored = _ranks.gathered(
            lambda: call("store_measurement", Result, given, self.job) if first else None, self._group
        )
        assert stored[0] is not None
        return stored[0]

    def _timed(self, device: torch.device) -> list[float]:
        """When each op ends."""
        actions = dict(self._replay.ops)
        ends = []
        _ranks.all_have(1, self._group)
        start = time.perf_counter()
        for op in range(self._step.keys["ops"]):
            for action in actions.get(op, ()):
                action()
            if device.type != "cpu":
                torch.accelerator.synchronize(device)
            ends.append(time.perf_counter() - start)
        return ends

    def __repr__(self) -> str:
        return f"Transfer(plan {self.plan_hash}, predicted {self.predicted_time_s:.3g} s)"


def _job_of(sources: Sequence[Any], targets: Sequence[Any], options: dict[str, Any], replicas: bool) -> dict[str, Any]:
    keys = dict(options)
    model, src_layout, dst_layout = (keys.pop(key, None) for key in ("model", "src_layout", "dst_layout"))
    if model is not None:
        src, dst = _layouts.named_layout(sources, src_layout, "src"), _layouts.named_layout(targets, dst_layout, "dst")
        return {"kind": "reshard", "model": model, "src": src, "dst": dst, "series": False, **keys}
    if src_layout or dst_layout:
        raise InputError.at("model", "missing; a named layout needs the model's config")
    tensors = _layouts.tensor_list(_layouts.agreed(sources, "src", replicas), _layouts.agreed(targets, "dst", replicas))
    return {"kind": "reshard", "tensors": tensors, **keys}


# By process group, then by what was asked.
_steps: "weakref.WeakKeyDictionary[Any, dict[int, _Step]]" = weakref.WeakKeyDictionary()


def redistribute(
    x: DTensor,
    mesh: DeviceMesh | None = None,
    placements: Sequence[Placement] | None = None,
    *,
    dtype: torch.dtype | None = None,
    group: Any = None,
    **keys: Any,
) -> DTensor:
    """A DTensor with the values of `x`, in any layout on any mesh of the same world. No gradient flows through it.

    Every rank of the group calls it, in a mesh or not. The plan is made the first time and kept.

    Args:
        x: The tensor.
        mesh: By default that of `x`.
        placements: By default those of `x`.
        dtype: Cast to this.
        group: A process group that holds both meshes; by default the world. For a slice of a mesh, give its group.
        **keys: More keys of the reshard job: `max_scratch`, `strategy` and `cluster`.
    """
    group = _ranks.whole_group(group)
    kept = _steps.setdefault(group, {})

    def view() -> tuple[dict[str, _layouts.Held], dict[str, _layouts.Held], Any]:
        if not isinstance(x, DTensor):
            raise InputError.at("x", f"expected a DTensor, found a {type(x).__name__}")
        if not isinstance(mesh, DeviceMesh | None):
            raise InputError.at("mesh", f"expected a DeviceMesh, found a {type(mesh).__name__}; placements come third")
        source = _layouts.laid_out(x.shape, x.dtype, x.device_mesh, x.placements, group, "x")
        layout = (mesh or x.device_mesh, x.placements if placements is None else placements)
        target = _layouts.laid_out(x.shape, dtype or x.dtype, *layout, group, "placements")
        return {"tensor": source}, {"tensor": target}, plain(keys)

    def bound(step: _Step) -> tuple[Replay, Tensor]:
        source = _local(x).contiguous()
        shape = next((array["shape"] for array in step.arrays if array["name"] == "dst:tensor"), [0] * x.ndim)
        local = {"src:tensor": source, "dst:tensor": _memory.empty(shape, dtype or x.dtype, source.device)}
        step.check(local)
        return step.bind(local, group, (x.device_mesh, mesh or x.device_mesh)), local["dst:tensor"]

    digest, ready = 0, None
    try:
        digest = 1 + int.from_bytes(hashlib.blake2b(repr(view()).encode(), digest_size=7).digest(), "big")
        ready = bound(kept[digest]) if digest in kept else None
    except Exception:
        pass  # it comes again below, where all ranks hear of it
    if not _ranks.all_have(digest if ready else 0, group) or ready is None:
        sources, targets, options = zip(*_ranks.gathered(view, group), strict=True)
        _one_job(options)
        # On parallel slices of a mesh, x may have different values.
        job = _job_of(sources, targets, options[0], replicas=False)

        def plan() -> str:
            nonlocal ready
            if len(kept) >= _MOST_KEPT_PLANS:
                del kept[next(iter(kept))]
            kept[digest] = _Step(job, group)
            ready = bound(kept[digest])
            return str(kept[digest].keys["plan_hash"])

        _one_plan(_ranks.gathered(plan, group))
    assert ready is not None
    replay, result = ready
    replay()
    strides = torch.empty(x.shape, device="meta").stride()
    layout = x.placements if placements is None else placements
    return DTensor.from_local(result, mesh or x.device_mesh, layout, run_check=False, shape=x.shape, stride=strides)
