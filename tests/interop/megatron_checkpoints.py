"""Megatron Core's checkpoints go into transformers and back, and each rank's weights are what our layout says.

Megatron builds, runs, saves and loads its own models, with its plain PyTorch layers. Its calls to CUDA are stubbed.
"""
# ruff: noqa: E402

import contextlib
import multiprocessing
import os
import sys
import warnings
from functools import partial
from typing import Any
from unittest.mock import Mock

import torch
from torch.utils import cpp_extension

warnings.simplefilter("ignore")
# Older releases ask for TorchScript, and compile a CUDA allocator as they are imported.
vars(torch.jit)["script"] = lambda function: function
vars(cpp_extension)["load_inline"] = Mock(side_effect=OSError)

from megatron.core import __version__, dist_checkpointing, model_parallel_config, parallel_state, tensor_parallel
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_decoder_block_spec
from megatron.core.transformer import MLATransformerConfig, TransformerConfig, multi_latent_attention
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.transformer.moe import moe_utils
from safetensors.torch import load_file
from support.checks import meshwright, passed, scratch_folder
from support.tiny_models import TOKENS, config_of, keep_with_sums, load_whole, logits_of, on_ranks, require_layout

VOCABULARY = 50
SETTINGS: dict[str, dict[str, Any]] = {
    "dense": {"add_qkv_bias": True, "num_query_groups": 2},
    "moe": {"qk_layernorm": True, "num_query_groups": 2, "num_moe_experts": 4, "moe_ffn_hidden_size": 8},
    "latent": {
        "multi_latent_attention": True,
        "qk_layernorm": True,
        "q_lora_rank": 12,
        "kv_lora_rank": 8,
        "qk_head_dim": 4,
        "qk_pos_emb_head_dim": 4,
        "v_head_dim": 8,
        "kv_channels": 8,
        "rope_type": "rope",
        "rotary_scaling_factor": 1,
        "num_moe_experts": 4,
        "moe_ffn_hidden_size": 8,
        "moe_layer_freq": [0, 1],
        "moe_shared_expert_intermediate_size": 8,
        "moe_router_score_function": "sigmoid",
        "moe_router_enable_expert_bias": True,
    },
}


def stub_cuda() -> None:
    cuda: Any = torch.cuda
    cuda.current_device = lambda: "cpu"
    cuda.synchronize = lambda *_: None
    vars(torch.multiprocessing)["get_context"] = lambda _: multiprocessing.get_context("fork")  # spares imports
    tracker = tensor_parallel.get_cuda_rng_tracker()
    type(tracker).fork = lambda *_: contextlib.nullcontext()
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor  # type: ignore[method-assign, unused-ignore]
    # Without Transformer Engine, some releases lack these names, and pass MLA's head sizes to a class that takes none.
    moe_utils.te_general_gemm = None
    model_parallel_config.warnings = warnings
    multi_latent_attention.TELinear = type(None)
    plain = DotProductAttention.__init__
    DotProductAttention.__init__ = lambda *args, k_channels=0, v_channels=0, **keys: plain(*args, **keys)


def build(name: str, tp: int = 1, pp: int = 1, ep: int = 1) -> Any:
    stub_cuda()
    parallel_state.initialize_model_parallel(tp, pp, expert_model_parallel_size=ep)
    config = (MLATransformerConfig if name == "latent" else TransformerConfig)(
        num_layers=2,
        hidden_size=16,
        ffn_hidden_size=24,
        num_attention_heads=4,
        normalization="RMSNorm",
        layernorm_epsilon=1e-6,
        gated_linear_unit=True,
        activation_func=torch.nn.functional.silu,
        add_bias_linear=False,
        use_cpu_initialization=True,
        pipeline_dtype=torch.float32,
        tensor_model_parallel_size=tp,
        pipeline_model_parallel_size=pp,
        expert_model_parallel_size=ep,
        **SETTINGS[name],
    )
    return GPTModel(
        config,
        get_gpt_decoder_block_spec(config, use_transformer_engine=False, normalization="RMSNorm"),
        vocab_size=128 * tp,
        max_sequence_length=32,
        position_embedding_type="rope",
        parallel_output=False,
        pre_process=parallel_state.is_pipeline_first_stage(),
        post_process=parallel_state.is_pipeline_last_stage(),
        share_embeddings_and_output_weights=name == "dense",
    ).eval()


def sharded(model: Any) -> Any:
    return model.sharded_state_dict(metadata={"dp_cp_group": parallel_state.get_data_parallel_group(True)})


def save(model: Any, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    torch.distributed.barrier()
    dist_checkpointing.save({"model": sharded(model), "iteration": 7}, folder)


def load(model: Any, folder: str) -> None:
    model.load_state_dict(dist_checkpointing.load({"model": sharded(model)}, folder)["model"])


def megatron_logits(model: Any) -> Any:
    rows, length = TOKENS.shape
    hidden = torch.ones(length, length, dtype=torch.bool).triu(1).expand(rows, 1, length, length)
    with torch.no_grad():
        return model(TOKENS, torch.arange(length).expand(rows, length), hidden)[..., :VOCABULARY]


def invent(name: str, _rank: int) -> None:
    torch.manual_seed(0)
    model = build(name)
    for key, tensor in model.state_dict().items():
        if "_extra_state" not in key and tensor is not None:
            tensor.normal_(std=0.4)
        if key in ("embedding.word_embeddings.weight", "output_layer.weight") and tensor is not None:
            tensor[VOCABULARY:] = 0  # as our layout pads it
    torch.save(megatron_logits(model), f"{name}.logits")
    save(model, f"{name}-whole")


def reshard(name: str, degrees: dict[str, int], rank: int) -> None:
    model = build(name, **degrees)
    load(model, f"{name}-whole")
    save(model, f"megatron-{name}")
    weights = {key: t for key, t in model.state_dict().items() if "_extra_state" not in key and t is not None}
    torch.save(weights, f"{name}.rank{rank}")


def load_back(name: str, _rank: int) -> None:
    model = build(name)
    load(model, f"{name}-back")
    assert torch.equal(megatron_logits(model), torch.load(f"{name}.logits"))


def check(name: str, degrees: dict[str, int], kept: bool) -> None:
    on_ranks(1, partial(invent, name))
    on_ranks(4, partial(reshard, name, degrees))
    config_of(name).save_pretrained(name)
    meshwright("checkpoint", "convert", f"megatron-{name}", f"{name}-hf", "--to", "hf", f"model={name}")
    error = (logits_of(load_whole(f"{name}-hf")) - torch.load(f"{name}.logits")).abs().max()
    assert error < 1e-5, error
    passed(
        f"Megatron Core {__version__}, {name} under {degrees}: transformers' logits are within {error:.0e} of its own"
    )
    if kept:
        keep_with_sums(f"megatron-{name}", load_file(f"{name}-hf/model.safetensors"))

    meshwright("checkpoint", "convert", f"{name}-hf", f"{name}-back", "--to", "megatron", "transformer_impl=local")
    on_ranks(1, partial(load_back, name))
    require_layout(
        f"{name}-hf", name, f"{{layout: megatron, transformer_impl: local, parallel: {degrees}, ranks: 0-3}}", 4
    )
    passed("    it loads our checkpoint to the same logits, and every rank's tensors are those of our layout")


if __name__ == "__main__":
    LAYOUTS = {"dense": {"tp": 2, "pp": 2}, "moe": {"tp": 2, "ep": 2}, "latent": {"pp": 2, "ep": 2}}
    with scratch_folder():
        for model_name, its_degrees in LAYOUTS.items():
            check(model_name, its_degrees, kept=sys.argv[1:] == ["oldest"] and model_name != "moe")
    if sys.argv[1:] != ["oldest"]:
        with scratch_folder():
            check("dense", {"tp": 4}, kept=False)  # more ranks than key-value heads
