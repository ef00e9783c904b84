"""We load what paddle.distributed.save_state_dict writes from two ranks, and two of its ranks load what we write."""

import os
import pickle
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.distributed as dist
from support.checks import keep_fixture, meshwright, passed, pattern, scratch_folder
from support.paddle_ranks import RANKS, on_ranks

# Before 3.2 the metadata is smaller and lies in another module, and there are no flattened ranges.
OLDER = not hasattr(dist, "ShardedWeight")
SAVED = "paddle-3.0" if OLDER else "paddle"
# Each tensor's shape, type, and the dim that is cut when it is saved.
TENSORS: dict[str, tuple[list[int], str, int | None]] = {
    "model.embed": ([6, 4], "float32", 0),
    "model.columns": ([4, 6], "bfloat16", 1),
    "model.half": ([2, 2, 4], "float16", 2),
    "model.ids": ([4], "int64", 0),
    "model.mask": ([3], "bool", None),
    "model.one": ([1], "float32", None),
    "optim.step": ([], "float32", None),
}
FLAT_SHAPE, FLAT_CUT = (5, 3), 7


def whole(name: str, shape: Any, dtype: str) -> Any:
    return paddle.to_tensor(np.array(pattern(name, shape, dtype), dtype="float32").reshape(shape)).astype(dtype)


def assert_equal(got: Any, wanted: Any, name: str) -> None:
    assert got.dtype == wanted.dtype and np.array_equal(got.numpy(), wanted.numpy()), f"{name}: {got} is not {wanted}"


def own_part(tensor: Any, dim: int) -> Any:
    """Paddle cannot slice half-precision tensors on the CPU."""
    return paddle.split(tensor.astype("float32"), RANKS, axis=dim)[dist.get_rank()].contiguous().astype(tensor.dtype)


def shard(name: str, tensor: Any, dim: int | None) -> Any:
    offset = [0] * tensor.ndim
    part = tensor
    if dim is not None:
        part = own_part(tensor, dim)
        offset[dim] = part.shape[dim] * dist.get_rank()
    return dist.ShardedWeight(name, part, tuple(part.shape), tuple(tensor.shape), tuple(offset))


def distribute(tensor: Any, dim: int | None) -> Any:
    if dim is None:
        return tensor
    part = own_part(tensor, dim)
    return dist.auto_parallel.api.dtensor_from_local(part, dist.ProcessMesh(list(range(RANKS))), [dist.Shard(dim)])


def save() -> None:
    state: dict[str, Any] = {"model": {}, "optim": {}}
    for name, (shape, dtype, dim) in TENSORS.items():
        outer, inner = name.split(".")
        state[outer][inner] = distribute(whole(name, shape, dtype), dim)
    dist.save_state_dict(state, SAVED)
    if OLDER:
        return

    some = {name: shard(name, whole(name, *TENSORS[name][:2]), TENSORS[name][2]) for name in TENSORS}
    dist.save_state_dict(some, "paddle-safetensors", safetensors=True)
    cut = slice(0, FLAT_CUT) if dist.get_rank() == 0 else slice(FLAT_CUT, int(np.prod(FLAT_SHAPE)))
    part = whole("optim.flat", FLAT_SHAPE, "float32").flatten()[cut].clone()
    flat = dist.ShardedWeight(
        "optim.flat", part, FLAT_SHAPE, FLAT_SHAPE, (0, 0), is_flattened=True, flattened_range=cut
    )
    dist.save_state_dict({"optim.flat": flat, "model.one": some["model.one"]}, "paddle-flat", save_replicas=True)


def local(tensor: Any) -> Any:
    return tensor._local_value() if tensor.is_dist() else tensor


def load() -> None:
    if not paddle.is_compiled_with_cuda():
        # The loader moves whatever it has read to a GPU without asking whether there is one.
        paddle.Tensor.cuda = paddle.Tensor.pin_memory = lambda tensor, *_, **__: tensor
    for folder in ("converted", "saved"):
        wanted, state = {}, {}
        for name, (shape, dtype, dim) in TENSORS.items():
            other_dim = None if dim is None else 0
            wanted[name] = distribute(whole(name, shape, dtype), other_dim)
            state[name] = distribute(paddle.zeros(shape).astype(dtype), other_dim)
        dist.load_state_dict(state, folder)
        for name in TENSORS:
            assert_equal(local(state[name]), local(wanted[name]), name)


def check_ours(folder: str, expected: dict[str, tuple[Any, str]]) -> None:
    keep_fixture(Path(folder))
    meshwright("checkpoint", "convert", folder, f"{folder}-whole", "--to", "paddle", "dst.mesh=1", "dst.placements=R")
    ours = paddle.load(f"{folder}-whole/0_0.distcp")
    assert sorted(ours) == sorted(expected), list(ours)
    for name, (shape, dtype) in expected.items():
        assert_equal(ours[name], whole(name, shape, dtype), name)
    passed(f"we read {folder} from {RANKS} ranks of Paddle {paddle.__version__}, and paddle.load reads our copy")


def pickle_again(folder: str) -> None:
    """Paddle 3.4 pickles with protocol 5, where NumPy spells arrays differently. These are also column-major."""
    shutil.copytree(SAVED, folder)
    for file in Path(folder).glob("*.distcp"):
        arrays = pickle.loads(file.read_bytes())
        again = {name: np.array(arrays[name], order="F") for name in TENSORS if name in arrays}
        file.write_bytes(pickle.dumps(again, protocol=5))


def main() -> None:
    on_ranks("save")
    expected = {name: (shape, dtype) for name, (shape, dtype, _) in TENSORS.items()}
    check_ours(SAVED, expected)
    if not OLDER:
        pickle_again("paddle-protocol-5")
        check_ours("paddle-protocol-5", expected)
        check_ours("paddle-safetensors", expected)
        check_ours("paddle-flat", {"optim.flat": (FLAT_SHAPE, "float32"), "model.one": ([1], "float32")})
    version = f"paddle_version={paddle.__version__}"
    meshwright("checkpoint", "convert", SAVED, "converted", "dst.like=saved", "dst.mesh=3", version)
    meshwright("run", f"checkpoint={SAVED}", "dst.like=saved", "dst.mesh=2", "--save", "saved", "--to", "paddle")
    if OLDER:
        os.rename("saved", "newer")
        meshwright("checkpoint", "convert", "newer", "saved", version)
    on_ranks("load")
    passed(f"{RANKS} Paddle ranks load what convert and run --save write, in another layout")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        dist.init_parallel_env()
        {"save": save, "load": load}[sys.argv[1]]()
        dist.barrier()
    else:
        with scratch_folder():
            main()
