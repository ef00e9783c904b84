"""We load what torch.distributed.checkpoint writes from four ranks, and three of its ranks load what we write."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from safetensors.torch import load_file
from support.checks import keep_fixture, meshwright, passed, pattern, scratch_folder
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

# Each tensor's shape, type, and the dim that each axis of a 2x2 mesh cuts.
TENSORS: dict[str, tuple[list[int], str, list[int | None]]] = {
    "model.embed": ([11, 4], "float32", [0, None]),
    "model.grid": ([7, 5], "bfloat16", [0, 1]),
    "model.transposed": ([6, 4], "float16", [0, None]),
    "model.short": ([3, 2], "float64", [0, 0]),
    "model.cube": ([2, 3, 5], "int64", [2, 1]),
    "model.tiny": ([4, 2], "float8_e4m3fn", [None, None]),
    "model.mask": ([5], "bool", [None, 0]),
    "model.one": ([1], "float32", [None, None]),
    "model.empty": ([0, 3], "float32", [None, None]),
    "optim.step": ([], "int32", [None, None]),
}
GROUPS = [{"lr": 3e-4, "betas": (0.9, 0.95)}]


def whole(name: str) -> torch.Tensor:
    shape, dtype, _ = TENSORS[name]
    return torch.tensor(pattern(name, shape, dtype), dtype=torch.float32).to(getattr(torch, dtype)).reshape(shape)


def nested(flat: dict[str, Any], groups: Any) -> dict[str, Any]:
    state: dict[str, Any] = {"model": {}, "optim": {"groups": groups}}
    for name, tensor in flat.items():
        outer, inner = name.split(".")
        state[outer][inner] = tensor
    return state


def assert_equal(got: torch.Tensor, wanted: torch.Tensor, name: str) -> None:
    assert got.dtype == wanted.dtype and torch.equal(got.float(), wanted.float()), f"{name}: {got} is not {wanted}"


def distribute(tensor: torch.Tensor, mesh: Any, dims: list[int | None], transposed: bool = False) -> Any:
    if all(dim is None for dim in dims):
        return tensor
    placements = [Replicate() if dim is None else Shard(dim) for dim in dims]
    local = distribute_tensor(tensor, mesh, placements, src_data_rank=None).to_local()
    local = local.t().contiguous().t() if transposed else local
    return DTensor.from_local(local, mesh, placements, shape=tensor.shape, stride=tensor.stride())


def save(rank: int) -> None:
    dist.init_process_group("gloo", init_method=f"file://{Path.cwd()}/saving", rank=rank, world_size=4)
    mesh = init_device_mesh("cpu", (2, 2))
    flat = {name: distribute(whole(name), mesh, dims, "transposed" in name) for name, (_, _, dims) in TENSORS.items()}
    dcp.save(nested(flat, GROUPS), checkpoint_id="dcp")
    some = {name: flat[name] for name in ("model.embed", "model.grid", "optim.step")}
    dcp.save(some, checkpoint_id="dcp-per-rank", use_collectives=False)
    writer = dcp.HuggingFaceStorageWriter("dcp-safetensors", save_distributed=True)
    dcp.save({name: flat[name] for name in ("model.embed", "model.grid")}, storage_writer=writer)
    dist.destroy_process_group()


def load(rank: int, folders: list[str]) -> None:
    dist.init_process_group("gloo", init_method=f"file://{Path.cwd()}/loading", rank=rank, world_size=3)
    mesh = init_device_mesh("cpu", (3,))
    cuts = {name: [None if dims == [None, None] else 0] for name, (_, _, dims) in TENSORS.items()}
    for folder in folders:
        flat = {name: distribute(torch.zeros_like(whole(name)), mesh, cuts[name]) for name in TENSORS}
        state = nested(flat, [{"lr": 0.0, "betas": (0.0, 0.0)}])
        dcp.load(state, checkpoint_id=folder)
        assert state["optim"]["groups"] == GROUPS, state["optim"]["groups"]
        for name, tensor in flat.items():
            wanted = distribute(whole(name), mesh, cuts[name])
            sharded = isinstance(tensor, DTensor)
            assert_equal(tensor.to_local() if sharded else tensor, wanted.to_local() if sharded else wanted, name)
    dist.destroy_process_group()


def check_archives(folder: str) -> None:
    """Python's zipfile checks the CRCs that PyTorch skips."""
    for place in dcp.FileSystemReader(folder).read_metadata().storage_data.values():
        archive = Path(folder, place.relative_path).read_bytes()[place.offset : place.offset + place.length]
        assert zipfile.ZipFile(io.BytesIO(archive)).testzip() is None


def main() -> None:
    mp.spawn(save, nprocs=4)
    for folder, count in (("dcp", len(TENSORS)), ("dcp-per-rank", 3), ("dcp-safetensors", 2)):
        keep_fixture(Path(folder))
        meshwright("checkpoint", "convert", folder, f"{folder}.safetensors")
        ours = load_file(f"{folder}.safetensors")
        assert len(ours) == count, list(ours)
        for name, tensor in ours.items():
            assert_equal(tensor, whole(name), name)
        passed(f"we read {folder} from 4 ranks of torch {torch.__version__}, and safetensors reads our copy")

    meshwright("checkpoint", "convert", "dcp", "converted", "dst.like=saved", "dst.mesh=5")
    meshwright("run", "checkpoint=dcp", "dst.like=saved", "dst.mesh=2", "--check", "--save", "saved", "--to", "dcp")
    mp.spawn(load, (["converted", "saved"],), nprocs=3)
    passed("3 torch ranks load what convert and run --save write, with the optimiser's groups")
    check_archives("converted")
    dcp_to_torch_save("converted", "whole.pt")
    state = torch.load("whole.pt", weights_only=False)
    assert state["optim"]["groups"] == GROUPS
    assert_equal(state["model"]["cube"], whole("model.cube"), "model.cube")
    passed("torch rebuilds the nested state dict from our metadata alone, and the CRCs hold")


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with scratch_folder():
        main()
