"""redistribute and Transfer on four ranks, against DTensor's full_tensor() and real FSDP2 and tensor parallelism."""

import logging
import os
import random
import tempfile
from collections.abc import Callable
from typing import Any
from unittest import mock

import meshwright as mw
import meshwright.torch as mwt
import torch
import torch.distributed as dist
from ranks import on_ranks, passed
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import LlamaConfig, LlamaForCausalLM

CASES = 150 * int(os.environ.get("MESHWRIGHT_CASES", "1"))
CONFIG = LlamaConfig(
    hidden_size=64,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    vocab_size=128,
)


def random_tensor(chance: random.Random, shape: list[int], mesh: DeviceMesh, dtype: torch.dtype) -> DTensor:
    """Small whole numbers, so that every reduction and cast is exact."""
    placements = random_placements(chance, len(shape), mesh, dtype)
    whole = torch.randint(0, 5, shape, generator=torch.Generator().manual_seed(chance.randrange(1 << 30))).to(dtype)
    cut = distribute_tensor(
        whole, mesh, [Replicate() if each.is_partial() else each for each in placements], src_data_rank=None
    )
    place = mesh.get_coordinate() or []
    local = cut.to_local() if place else whole
    for index, placement in zip(place, placements, strict=False):
        if placement.is_partial():
            local = local + 2 * index
    return DTensor.from_local(local.clone(), mesh, placements, shape=whole.shape, stride=whole.stride())


def random_placements(chance: random.Random, dims: int, mesh: DeviceMesh, dtype: torch.dtype) -> list[Any]:
    reductions = ["sum", "max", "min"] + ["avg"] * (dtype.is_floating_point and mesh.size() != 3)
    choices = [Replicate(), Partial(chance.choice(reductions)), *(Shard(dim) for dim in list(range(dims)) * 2)]
    return [chance.choice(choices) for _ in range(mesh.ndim)]


def whole_everywhere(tensor: DTensor) -> torch.Tensor:
    holder = [tensor.full_tensor() if tensor.device_mesh.get_coordinate() is not None else None]
    dist.broadcast_object_list(holder, int(tensor.device_mesh.mesh.flatten()[0]))
    assert holder[0] is not None
    return holder[0]


def random_layouts(meshes: list[DeviceMesh], seed: int, cases: int) -> None:
    for case in range(seed, seed + cases):
        chance = random.Random(case)
        large = case % 10 == 0  # past one stage of a reduction
        shape = [
            chance.choice([130, 256]) if large else chance.choice([0, 1, 3, 4, 7, 8, 8, 12])
            for _ in range(2 if large else chance.randint(0, 3))
        ]
        dtype = chance.choice([torch.float32, torch.bfloat16, torch.int64])
        cast = chance.choice([dtype, dtype, torch.float64])
        x = random_tensor(chance, shape, chance.choice(meshes), dtype)
        keys: dict[str, Any] = {"strategy": chance.choice(["auto", "direct", "collectives"])}
        if chance.random() < 0.4:
            keys["max_scratch"] = 32768 if large else 256
        mesh, before = chance.choice(meshes), x.to_local().clone()
        expected = whole_everywhere(x).to(cast)
        filled = random_tensor(chance, shape, mesh, cast)
        what = f"case {case}: {shape} {dtype} {x.placements} on {x.device_mesh} to {cast} {filled.placements} on {mesh}"
        move = mwt.Transfer({"w": x}, {"w": filled}, **keys)
        move()
        assert move.scratch_bytes <= keys.get("max_scratch", 1 << 20), what
        assert torch.equal(whole_everywhere(filled), expected), what
        y = mwt.redistribute(x, mesh, filled.placements, dtype=cast, **keys)
        assert y.placements == filled.placements and torch.equal(y.to_local(), filled.to_local()), what
        assert torch.equal(x.to_local(), before), what


def llama() -> Any:
    torch.manual_seed(0)
    return LlamaForCausalLM(CONFIG)


def split_by_heads(model: Any, mesh: DeviceMesh) -> Any:
    plan = {f"self_attn.{name}_proj": ColwiseParallel() for name in "qkv"} | {"self_attn.o_proj": RowwiseParallel()}
    plan |= {"mlp.gate_proj": ColwiseParallel(), "mlp.up_proj": ColwiseParallel(), "mlp.down_proj": RowwiseParallel()}
    for layer in model.model.layers:
        parallelize_module(layer, mesh, plan)
    return model


def sharded(model: Any, mesh: DeviceMesh) -> Any:
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    return model


def refresh_after_each_step(trainers: DeviceMesh, engines: DeviceMesh) -> None:
    trains = trainers.get_coordinate() is not None
    model = sharded(llama(), trainers) if trains else split_by_heads(llama(), engines)
    weights = dict(model.named_parameters())
    move = mwt.Transfer(weights if trains else {}, {} if trains else weights)
    optimizer = torch.optim.SGD(weights.values(), lr=0.5)
    tokens = torch.randint(0, CONFIG.vocab_size, (2, 16), generator=torch.Generator().manual_seed(1))
    seen = []
    for _ in range(3):
        if trains:
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        move()
        with torch.no_grad():
            logits = model(tokens).logits
        if trains:
            model.reshard()
        everyone = [torch.empty_like(logits) for _ in range(4)]
        dist.all_gather(everyone, logits)
        torch.testing.assert_close(everyone[2], everyone[0], rtol=1e-5, atol=1e-5)
        seen.append(everyone[2])
    assert (seen[0] - seen[2]).abs().max() > 0.01
    predicted = mw.sim(move.job)
    assert (predicted.plan_hash, predicted.time_s) == (move.plan_hash, move.predicted_time_s)
    with tempfile.TemporaryDirectory() as folder:
        stored = move.measure(3, db=f"{folder}/runs.db")
        if dist.get_rank() == 0:
            compared = mw.compare(stored.run_id, db=f"{folder}/runs.db")
            assert compared.op_by_op and compared.second_s == stored.time_s


def fsdp2_over_tensor_parallelism() -> None:
    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))
    weights = dict(sharded(split_by_heads(llama(), mesh["tp"]), mesh["dp"]).named_parameters())
    whole = {name: torch.zeros(weight.shape) for name, weight in weights.items()}
    mwt.Transfer(weights, whole)()
    for name, weight in llama().named_parameters():
        assert torch.equal(whole[name], weight), name


def into_fused_weights(trainers: DeviceMesh) -> None:
    rank, whole = dist.get_rank(), llama().state_dict()
    expected = {}
    for name, weight in whole.items() if rank >= 2 else ():
        stem, half = name.rsplit(".", 2)[0], rank - 2
        if "q_proj" in name:
            expected[f"{stem}.qkv_proj.weight"] = torch.cat(
                [whole[f"{stem}.{part}_proj.weight"].chunk(2)[half] for part in "qkv"]
            )
        elif "gate_proj" in name:
            parts = [whole[f"{stem}.{part}_proj.weight"].chunk(2)[half] for part in ("gate", "up")]
            expected[f"{stem}.gate_up_proj.weight"] = torch.cat(parts)
        elif "norm" in name:
            expected[name] = weight
        elif not any(part in name for part in ("k_proj", "v_proj", "up_proj")):
            expected[name] = weight.chunk(2, 1 if "_proj" in name else 0)[half]
    engine = {name: torch.ones(weight.shape, dtype=torch.bfloat16) for name, weight in expected.items()}
    weights = sharded(llama(), trainers).state_dict() if rank < 2 else {}
    mwt.Transfer(weights, engine, model=CONFIG, dst_layout={"layout": "vllm", "parallel": {"tp": 2}})()
    for name, weight in expected.items():
        assert torch.equal(engine[name], weight.to(torch.bfloat16)), name


def raises_everywhere(work: Callable[[], object], words: str) -> None:
    try:
        work()
    except mw.InputError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"rank {dist.get_rank()} did not hear: {words}")


def disagreements(mesh: DeviceMesh) -> None:
    odd = dist.get_rank() == 3
    x = distribute_tensor(torch.ones(8, 8), mesh, [Shard(0)])
    for _ in range(2):  # with both plans kept, too
        raises_everywhere(lambda: mwt.redistribute(x, mesh, [Shard(1) if odd else Replicate()]), "but rank 3 has")
        mwt.redistribute(x, mesh, [Shard(1)])
        mwt.redistribute(x, mesh, [Replicate()])
    raises_everywhere(lambda: mwt.redistribute(x.to_local() if odd else x, mesh, [Shard(1)]), "expected a DTensor")
    mistaken: Any = Replicate()
    raises_everywhere(lambda: mwt.redistribute(x, mesh, mistaken), "give a list")
    raises_everywhere(lambda: mwt.redistribute(x, mistaken), "expected a DeviceMesh")
    raises_everywhere(lambda: mwt.Transfer({} if odd else {"w": x}, {"w": x}), "do not give it")
    raises_everywhere(lambda: mwt.Transfer({"w": x}, {"v": x}), "no rank has a source")
    raises_everywhere(lambda: mwt.Transfer({"w": x}, {"w": x}, max_scratch=4096 + odd), "max_scratch")
    short = DTensor.from_local(torch.ones(2 - odd, 8), mesh, [Shard(0)], shape=x.shape, stride=x.stride())
    raises_everywhere(lambda: mwt.Transfer({"w": short}, {"w": x}), "but the layout gives it")
    with torch.inference_mode():
        gapped = torch.zeros(8, 16)[:, ::2]
    move = mwt.Transfer({"w": x}, {"w": gapped})
    move()
    assert gapped.sum() == 64
    if odd:
        x.to_local().untyped_storage().resize_(0)
    raises_everywhere(move, "freed")


def check() -> None:
    logging.getLogger("torch.distributed.tensor._redistribute").setLevel(logging.ERROR)
    layouts: list[Any] = [[0, 1, 2, 3], [[0, 1], [2, 3]], [[0, 2], [1, 3]], [0, 1], [2, 3], [1, 2, 3], [2]]
    meshes = [DeviceMesh("cpu", ranks) for ranks in layouts]
    random_layouts(meshes, 0, CASES)
    passed(f"{CASES} random moves equal full_tensor()")
    with mock.patch("meshwright.torch._ranks.uses_gloo", return_value=False):
        random_layouts(meshes[:2], CASES, CASES // 2)
    passed("and through the process groups' own collectives, as on NCCL")
    refresh_after_each_step(meshes[3], meshes[4])
    passed("FSDP2 refreshes a tensor-parallel copy on other ranks after each of three steps, with equal logits")
    fsdp2_over_tensor_parallelism()
    passed("FSDP2 over tensor parallelism")
    into_fused_weights(meshes[3])
    passed("FSDP2 into vLLM's fused weights, cast to bfloat16")
    disagreements(meshes[0])
    passed("ranks that disagree all get the exception")


if __name__ == "__main__":
    on_ranks(4, check)
