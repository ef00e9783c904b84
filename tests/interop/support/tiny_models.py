"""Tiny Hugging Face models, and CPU ranks on which real libraries save them."""

import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from safetensors.torch import load_file

from .checks import ROOT, keep_fixture, meshwright

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
}
EXPERTS = {"moe_intermediate_size": 8, "num_experts_per_tok": 2, "norm_topk_prob": True}
MODELS: dict[str, dict[str, Any]] = {
    "dense": {"model_type": "qwen2", "tie_word_embeddings": True},
    "moe": {"model_type": "qwen3_moe", "head_dim": 4, "num_experts": 4} | EXPERTS,
    "latent": {
        "model_type": "deepseek_v3",
        "num_key_value_heads": 4,
        "q_lora_rank": 12,
        "kv_lora_rank": 8,
        "qk_nope_head_dim": 4,
        "qk_rope_head_dim": 4,
        "v_head_dim": 8,
        "n_routed_experts": 4,
        "n_shared_experts": 1,
        "first_k_dense_replace": 1,
        "n_group": 1,
        "topk_group": 1,
        "routed_scaling_factor": 1.0,
    }
    | EXPERTS,
}
TOKENS = torch.arange(24).reshape(2, 12) * 7 % 50


def config_of(name: str) -> Any:
    return transformers.AutoConfig.for_model(**SIZES | MODELS[name])


def tiny_model(name: str) -> Any:
    """Every weight is random, norms and biases too, so that no two can be swapped unseen."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config_of(name), experts_implementation="eager")
    for tensor in model.state_dict().values():
        tensor.normal_(std=0.4)
    return model


def load_whole(folder: str) -> Any:
    """Fails if transformers misses a tensor, or finds one too many."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, experts_implementation="eager"
    )
    assert not any(report.values()), report
    return model


def logits_of(model: Any) -> Any:
    with torch.no_grad():
        return model.eval()(TOKENS).logits


def require_layout(folder: str, name: str, layout: str, ranks: int) -> None:
    """Our layout of the model in `folder` gives each rank just the tensors that the library gave it, in NAME.rankN."""
    meshwright(
        "run",
        f"model={folder}",
        f"weights={folder}",
        "src={layout: hf}",
        f"dst={layout}",
        "--iters",
        1,
        "--backend",
        "cpu",
        "--dump",
        f"{folder}-ranks",
    )
    for rank in range(ranks):
        ours = load_file(f"{folder}-ranks/rank{rank}.safetensors")
        theirs = {
            key: tensor for key, tensor in torch.load(f"{name}.rank{rank}").items() if key in ours or tensor.numel()
        }
        assert ours.keys() == theirs.keys(), (layout, rank, ours.keys() ^ theirs.keys())
        for key, tensor in theirs.items():
            assert torch.equal(ours[key], tensor), (layout, rank, key)


def keep_with_sums(folder: str, tensors: dict[str, Any]) -> None:
    """Keeps a fixture, and beside it a sum of each tensor that it should give, weighted by position."""
    keep_fixture(Path(folder))
    if os.environ.get("RENEW_FIXTURES"):
        sums = {
            key: float(t.double().flatten() @ (torch.arange(t.numel()) % 97 + 1).double()) for key, t in tensors.items()
        }
        (ROOT / f"tests/model/checkpoint/fixtures/{folder}.json").write_text(json.dumps(sums, indent=0) + "\n")


def on_ranks(count: int, work: Callable[[int], None]) -> None:
    """Forks, so that each rank need not import PyTorch again. That needs OMP_NUM_THREADS=1."""

    def rank_main(rank: int, store: str) -> None:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), GLOO_SOCKET_IFNAME="lo")
        dist.init_process_group("gloo", init_method=f"file://{store}/store", rank=rank, world_size=count)
        work(rank)
        dist.barrier()

    with tempfile.TemporaryDirectory() as store:
        ranks = [multiprocessing.get_context("fork").Process(target=rank_main, args=(r, store)) for r in range(count)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(timeout=300)
            process.kill()
    assert all(process.exitcode == 0 for process in ranks), "a rank failed"


transformers.logging.disable_progress_bar()
