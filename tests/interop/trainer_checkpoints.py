"""What torch.save, FSDP as verl saves it, and DeepSpeed ZeRO write goes into transformers, with the same logits."""

import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import deepspeed
import torch
import transformers
from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file
from support.checks import meshwright, passed, scratch_folder
from support.tiny_models import (
    TOKENS,
    config_of,
    keep_with_sums,
    load_whole,
    logits_of,
    on_ranks,
    require_layout,
    tiny_model,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

MOMENTS = ("exp_avg", "exp_avg_sq")


def write_pickled(name: str, folder: str, kind: str) -> None:
    model = tiny_model(name)
    model.config.save_pretrained(folder)
    if kind == "shards":
        save_torch_state_dict(model.state_dict(), folder, max_shard_size=12_000, safe_serialization=False)
    else:
        torch.save(model.state_dict(), f"{folder}/pytorch_model.bin", _use_new_zipfile_serialization=kind == "zip")
    torch.save({"weights": model.state_dict(), "moments": {}}, f"{folder}.truth")


def save_like_verl(model: Any, optimizer: Any, name: str, folder: str, rank: int) -> None:
    """The calls and file names of verl's FSDPCheckpointManager."""
    ranks = torch.distributed.get_world_size()
    os.makedirs(folder, exist_ok=True)
    torch.save(model.state_dict(), f"{folder}/model_world_size_{ranks}_rank_{rank}.pt")
    torch.save(optimizer.state_dict(), f"{folder}/optim_world_size_{ranks}_rank_{rank}.pt")
    if rank == 0:
        config_of(name).save_pretrained(f"{folder}/huggingface")


def write_fsdp2(name: str, folder: str, axes: dict[str, int], rank: int) -> None:
    model = tiny_model(name)
    mesh = init_device_mesh("cpu", tuple(axes.values()), mesh_dim_names=tuple(axes))
    if "tp" in axes:
        styles = {"gate_proj": ColwiseParallel(), "up_proj": ColwiseParallel(), "down_proj": RowwiseParallel()}
        for layer in model.model.layers:
            parallelize_module(layer.mlp, mesh["tp"], styles)
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=mesh["fsdp"] if "tp" in axes else mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    model(TOKENS, labels=TOKENS).loss.backward()
    optimizer.step()
    save_like_verl(model, optimizer, name, folder, rank)
    own = {key: t.to_local() if hasattr(t, "to_local") else t for key, t in model.state_dict().items()}
    torch.save(own, f"{folder}.rank{rank}")
    weights = {key: t.full_tensor() if hasattr(t, "full_tensor") else t for key, t in model.state_dict().items()}
    moments = {
        f"{key}.{m}": optimizer.state[p][m].full_tensor() for key, p in model.named_parameters() for m in MOMENTS
    }
    if rank == 0:
        torch.save({"weights": weights, "moments": moments}, f"{folder}.truth")


def write_fsdp1(name: str, folder: str, with_mesh: bool, rank: int) -> None:
    """With a mesh its state dict holds DTensors, and without one ShardedTensors."""
    mesh = init_device_mesh("cpu", (2,)) if with_mesh else None
    model = FullyShardedDataParallel(tiny_model(name), device_id=torch.device("cpu"), device_mesh=mesh)
    with FullyShardedDataParallel.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
        save_like_verl(model, torch.optim.AdamW(model.parameters()), name, folder, rank)
    if rank == 0:
        torch.save({"weights": tiny_model(name).state_dict(), "moments": {}}, f"{folder}.truth")


def write_zero(name: str, folder: str, stage: int, rank: int) -> None:
    model = tiny_model(name)
    model.model.norm.weight.requires_grad = False
    trained = {key: p for key, p in model.named_parameters() if p.requires_grad}
    groups = [{"params": [p for p in trained.values() if (p.ndim > 1) == matrices]} for matrices in (True, False)]
    settings = {"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": stage, "sub_group_size": 600}}
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups, lr=0.01), config=settings)
    engine.backward(engine(TOKENS, labels=TOKENS).loss)
    engine.step()
    engine.save_checkpoint(folder)
    if stage < 3:  # DeepSpeed links only the first group's moments by itself
        engine.optimizer._hp_optimizer_states_linked = False
        engine.optimizer._lazy_init_hp_params_optimizer_state()
    masters = {key: safe_get_full_fp32_param(p) for key, p in trained.items()}
    moments = {f"{key}.{m}": safe_get_full_optimizer_state(p, m) for key, p in trained.items() for m in MOMENTS}
    if rank == 0:
        weights = get_fp32_state_dict_from_zero_checkpoint(folder)
        weights.setdefault("model.norm.weight", model.model.norm.weight.data)  # it loses frozen weights under stage 1
        assert all(torch.equal(weights[key], master) for key, master in masters.items())
        torch.save({"weights": weights, "moments": moments}, f"{folder}.truth")
        config_of(name).save_pretrained(folder)
        for script in Path(folder).glob("*.py"):
            script.unlink()


def write_all() -> dict[str, str]:
    """Each folder, with the model in it."""
    folders = {}
    vars(sys.modules["deepspeed.comm.torch"])["build_shm_op"] = lambda: None  # Gloo serves, and needs no compiler
    tiny_model("latent")(TOKENS)  # the ranks inherit what this imports
    for name, kind in [("dense", "zip"), ("dense", "legacy"), ("moe", "shards")]:
        write_pickled(name, f"bin-{kind}", kind)
        folders[f"bin-{kind}"] = name
    saves: list[tuple[str, str, int, Any, Any]] = [
        ("verl", "moe", 3, write_fsdp2, {"fsdp": 3}),
        ("verl-hsdp", "latent", 4, write_fsdp2, {"ddp": 2, "fsdp": 2}),
        ("verl-tp", "dense", 4, write_fsdp2, {"fsdp": 2, "tp": 2}),
        ("verl-fsdp1", "moe", 2, write_fsdp1, True),
        ("verl-sharded-tensor", "dense", 2, write_fsdp1, False),
        ("zero1", "latent", 2, write_zero, 1),
        ("zero2", "dense", 3, write_zero, 2),
        ("zero3", "moe", 3, write_zero, 3),
    ]
    for folder, name, ranks, work, setting in saves:
        on_ranks(ranks, partial(work, name, folder, setting))
        folders[folder] = name
    return folders


def check(folder: str, name: str) -> None:
    truth = torch.load(f"{folder}.truth")
    expected = tiny_model(name)
    expected.load_state_dict(truth["weights"])
    meshwright("checkpoint", "convert", folder, f"{folder}-hf", "--to", "hf")
    assert torch.equal(logits_of(load_whole(f"{folder}-hf")), logits_of(expected)), folder
    state = load_file(f"{folder}-hf/optimizer.safetensors") if truth["moments"] else {}
    for key, moment in truth["moments"].items():
        assert torch.equal(state[f"optimizer.{key}"], moment), (folder, key)
    for form in ("apart", "fused"):
        meshwright("checkpoint", "convert", folder, f"{folder}-{form}", "--to", "hf", f"experts={form}")
        assert torch.equal(logits_of(load_whole(f"{folder}-{form}")), logits_of(expected)), (folder, form)
    passed(f"{folder}: the {name} model gives the same logits, and {len(truth['moments'])} moments are equal")
    if folder in ("bin-legacy", "verl", "verl-sharded-tensor", "zero2", "zero3"):
        keep_with_sums(folder, truth["weights"] | {f"optimizer.{key}": t for key, t in truth["moments"].items()})


def check_fp8() -> None:
    """transformers widens what we quantise just as we do."""
    config = config_of("dense")
    config.hidden_size, config.intermediate_size = 256, 384
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained("wide")
    meshwright("checkpoint", "convert", "wide", "fp8", "dtype=float8_e4m3")
    meshwright("checkpoint", "convert", "fp8", "widened", "dtype=float32")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        "fp8", dtype=torch.float32, quantization_config=transformers.FineGrainedFP8Config(dequantize=True)
    ).state_dict()
    for key, ours in load_whole("widened").state_dict().items():
        assert torch.equal(ours, theirs[key]), key
        assert torch.allclose(ours, model.state_dict()[key], rtol=2**-4, atol=1e-6), key
    passed("fp8: transformers multiplies our scales in to the same bits")


def check_all(folders: dict[str, str]) -> None:
    for folder, name in folders.items():
        check(folder, name)
    require_layout("verl-apart", "verl", "{layout: fsdp2, parallel: {dp: 3}}", 3)
    require_layout("verl-hsdp-apart", "verl-hsdp", "{layout: fsdp2, parallel: {dp: 4, shard: 2}}", 4)
    passed("fsdp2: every rank's tensors are those that fully_shard gives it")
    check_fp8()


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with scratch_folder():
        check_all(write_all())
