"""Joins eager PyTorch's small operators into the fused kernels that a framework's rates are measured against."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from meshwright.torch._kernels import Kernel


@dataclass(frozen=True)
class Access:
    """A kernel's use of a tensor."""

    storage: int
    offset: int
    bytes: int
    storage_bytes: int
    varies: bool  # with the inputs, and so with the microbatch


@dataclass(frozen=True)
class Launch:
    """A kernel, and the tensors that it touches."""

    kernel: Kernel
    reads: Sequence[Access]
    writes: Sequence[Access]

    @property
    def is_small(self) -> bool:
        return self.kernel.kind == "memory"


Run = list[Launch]


def _runs(launches: Sequence[Launch]) -> list[Run]:
    """Each matmul or attention alone. Small operators go together if equally many of those lead to each."""
    depths: list[int] = []
    readers: list[list[int]] = [[] for _ in launches]
    writers: dict[int, int] = {}  # by storage
    for index, launch in enumerate(launches):
        sources = {writers[access.storage] for access in launch.reads if access.storage in writers}
        depths.append(max((depths[source] for source in sources), default=0) + (not launch.is_small))
        for source in sources:
            readers[source].append(index)
        writers.update((access.storage, index) for access in launch.writes)
    # One that only small operators read waits for the first of them.
    for index in reversed(range(len(launches))):
        if readers[index] and all(launches[each].is_small for each in (index, *readers[index])):
            depths[index] = min(depths[reader] for reader in readers[index])
    runs: dict[tuple[int, int], Run] = defaultdict(list)
    for index, launch in enumerate(launches):
        runs[depths[index], len(launches) if launch.is_small else index].append(launch)
    return [runs[place] for place in sorted(runs)]


def _fuses(run: Run) -> bool:
    """Attention's scores and the loss stay as they were traced, as in the built-in families."""
    return run[0].is_small and not any("softmax" in launch.kernel.name for launch in run)


def _inputs(run: Run) -> list[Access]:
    reads: list[Access] = []
    written: set[int] = set()
    for launch in run:
        reads += [access for access in launch.reads if access.storage not in written]
        written.update(access.storage for access in launch.writes)
    return reads


def _traffic(accesses: Iterable[Access], varying: bool) -> int:
    """What several operators touch counts once."""
    views: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for access in accesses:
        if access.varies == varying:
            sizes = views[access.storage, access.storage_bytes]
            sizes[access.offset] = max(access.bytes, sizes.get(access.offset, 0))
    return sum(min(whole, sum(sizes.values())) for (_, whole), sizes in views.items())


def _intermediates(passes: Sequence[Sequence[Run]], outputs: set[int]) -> dict[int, list[Access]]:
    """The storages that a fused kernel never writes, each with the inputs from which its backward kernel gets it."""
    readers: dict[int, list[tuple[int, Run]]] = defaultdict(list)
    for index, runs in enumerate(passes):
        for run in runs:
            for storage in {access.storage for launch in run for access in launch.reads}:
                readers[storage].append((index, run))
    found = {}
    for index, runs in enumerate(passes):
        for run in filter(_fuses, runs):
            inputs = _inputs(run)
            for storage in {access.storage for launch in run for access in launch.writes} - outputs:
                others = [(place, other) for place, other in readers[storage] if other is not run]
                used_inside = len(others) < len(readers[storage])
                in_place = any(access.storage == storage for access in inputs)
                if used_inside and not in_place and all(place != index and _fuses(other) for place, other in others):
                    found[storage] = inputs
    return found


def _joined(run: Run, intermediates: dict[int, list[Access]]) -> Kernel:
    reads = [each for access in _inputs(run) for each in intermediates.get(access.storage, [access])]
    writes = [access for launch in run for access in launch.writes if access.storage not in intermediates]
    growing, fixed = (_traffic(reads, varying) + _traffic(writes, varying) for varying in (True, False))
    names = list(dict.fromkeys(launch.kernel.name for launch in run))
    name = "+".join(names[:3] + ["more"] * (len(names) > 3))
    return Kernel(name, "elementwise", grows="batch" if growing else "nothing", bytes=growing, fixed_bytes=fixed)


def fused(passes: Sequence[Sequence[Launch]], outputs: set[int]) -> list[list[Kernel]]:
    """The kernels of each of a layer's passes. One that is fused moves only what crosses its edges.

    `outputs` are the storages that later layers read.
    """
    all_runs = [_runs(launches) for launches in passes]
    intermediates = _intermediates(all_runs, outputs)

    def kernels(run: Run) -> list[Kernel]:
        return [_joined(run, intermediates)] if _fuses(run) else [launch.kernel for launch in run]

    return [[kernel for run in runs for kernel in kernels(run)] for runs in all_runs]
