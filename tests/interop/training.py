"""Trains with meshwright and with transformers and PEFT, and compares losses and saved weights.

usage: training.py [families] [experts] [smollm] [--fixture]
"""

import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

Keys = dict[str, Any]

ADAMW: Keys = {"lr": 1e-2, "betas": (0.9, 0.95), "eps": 1e-3, "weight_decay": 0.1}
SMALL: Keys = {"num_hidden_layers": 4, "hidden_size": 16, "intermediate_size": 21, "vocab_size": 37}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 64}
QWEN3: Keys = {"model_type": "qwen3", "tie_word_embeddings": True, "pad_token_id": 20}
ROPE: Keys = {"rope_theta": 100.0, "factor": 4.0}
ORIGINAL: Keys = {"original_max_position_embeddings": 16}
LLAMA3_ROPE: Keys = ROPE | ORIGINAL | {"rope_type": "llama3", "low_freq_factor": 0.5, "high_freq_factor": 2.0}
FAMILIES: dict[str, Keys] = {
    "llama with biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "llama3 rotary": {"model_type": "llama", "rope_parameters": LLAMA3_ROPE},
    "linear rotary": {"model_type": "llama", "rope_parameters": ROPE | {"rope_type": "linear"}},
    "dynamic rotary": {
        "model_type": "llama",
        "max_position_embeddings": 4,
        "rope_parameters": ROPE | {"rope_type": "dynamic"},
    },
    "mistral with a window": {"model_type": "mistral", "sliding_window": 3},
    "qwen2 with yarn": {"model_type": "qwen2", "rope_parameters": ROPE | ORIGINAL | {"rope_type": "yarn"}},
    "qwen2 with windows": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 3,
        "max_window_layers": 2,
    },
    "qwen3 tied, with padding": QWEN3,
}
DEEPSEEK: Keys = {"model_type": "deepseek_v3", "num_key_value_heads": 4, "head_dim": 4, "first_k_dense_replace": 1}
DEEPSEEK |= {"q_lora_rank": 6, "kv_lora_rank": 6, "qk_nope_head_dim": 2, "qk_rope_head_dim": 4, "v_head_dim": 3}
DEEPSEEK |= {"n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 4, "topk_group": 2, "moe_intermediate_size": 4}
YARN: Keys = ROPE | ORIGINAL | {"rope_type": "yarn", "mscale": 1.0, "mscale_all_dim": 0.7}
QWEN3_MOE: Keys = {"model_type": "qwen3_moe", "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 5}
MOE_FAMILIES: dict[str, Keys] = {
    "mixtral with a window": {"model_type": "mixtral", "num_local_experts": 4, "sliding_window": 3},
    "qwen3_moe, every other layer": QWEN3_MOE | {"decoder_sparse_step": 2, "norm_topk_prob": False},
    "deepseek_v3": DEEPSEEK | {"n_shared_experts": 2, "rms_norm_eps": 1e-2, "attention_bias": True},
    "deepseek_v3 with yarn": DEEPSEEK | {"q_lora_rank": None, "rope_interleave": False, "rope_parameters": YARN},
}
CLIP = 0.5
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def train(model: Any, ids: Any, adamw: Keys, clip: float = 0) -> list[float]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, **adamw)
    losses = []
    for batch in ids:
        logits = model(input_ids=batch[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(trained, clip)
        optimizer.step()
        losses.append(loss.item())
    return losses


def run(weights: Path, ids: Any, scratch: Path, keys: Keys) -> list[float]:
    """Saves the result in scratch/saved."""
    save_file({"input_ids": ids}, scratch / "ids.safetensors")
    job = {
        "model": str(weights),
        "precision": "fp32",
        "batch": {"global": ids.shape[1], "seq": ids.shape[2] - 1},
        "data": {"weights": str(weights), "tokens": str(scratch / "ids.safetensors"), "steps": len(ids)},
    } | keys
    command = ["meshwright", "run", "-", "--json", "--no-store", "--timeout", "600", "--save", str(scratch / "saved")]
    answer = subprocess.run(command, input=json.dumps(job), text=True, stdout=subprocess.PIPE, check=True)
    return list(json.loads(answer.stdout)["losses"])


def report(name: str, ours: list[float], theirs: list[float], loaded: Any, trained: Any, limit: float) -> bool:
    loss_gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    wanted = trained.state_dict()
    weight_gap = max(float((tensor - wanted[key]).abs().max()) for key, tensor in loaded.state_dict().items())
    passed = loss_gap <= limit and weight_gap <= limit
    print(
        f"{name:34} losses {loss_gap:.1e}  saved weights {weight_gap:.1e}  limit {limit:.0e}",
        "" if passed else "FAILED",
    )
    return passed


def random_model(keys: Keys) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**(SMALL | copy.deepcopy(keys)))
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager", experts_implementation="eager"
    )
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(1.0 if "norm" in name else 0.0, 0.2)
        for name, buffer in model.named_buffers():
            if "correction_bias" in name:
                buffer.normal_(0.0, 0.2)
    return model


def load(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def check_family(name: str, scratch: Path) -> bool:
    model = random_model((FAMILIES | MOE_FAMILIES)[name])
    model.save_pretrained(scratch / "model")
    ids = torch.randint(SMALL["vocab_size"], (3, 4, 9 if name in MOE_FAMILIES else 8))
    layout = {"dp": 2, "tp": 2, "pp": 2, "zero": 1, "sequence_parallel": True}
    layout |= {"pp": 1, "cp": 2, "ep": 4, "etp": 2} if name in MOE_FAMILIES else {}
    ours = run(scratch / "model", ids, scratch, {"parallel": layout, "optimizer": ADAMW | {"clip": CLIP}})
    return report(name, ours, train(model.double(), ids, ADAMW, CLIP), load(scratch / "saved"), model, 1e-4)


def check_new_adapter(scratch: Path) -> bool:
    """A step at a rate of zero saves the adapter as meshwright starts it. PEFT goes on from there."""
    random_model(FAMILIES["llama with biases"]).save_pretrained(scratch / "model")
    ids = torch.randint(SMALL["vocab_size"], (3, 4, 8))
    keys: Keys = {"lora": {"rank": 3, "alpha": 5, "targets": "all-linear"}, "parallel": {"tp": 2}}
    run(scratch / "model", ids[:1], scratch, keys | {"optimizer": {"lr": 0}})
    start = (scratch / "saved").rename(scratch / "start")
    ours = run(scratch / "model", ids, scratch, keys | {"optimizer": ADAMW})
    model = peft.PeftModel.from_pretrained(load(scratch / "model"), start, is_trainable=True)
    loaded = peft.PeftModel.from_pretrained(load(scratch / "model"), scratch / "saved")
    return report("a new adapter on every layer", ours, train(model, ids, ADAMW), loaded, model, 1e-4)


def check_smollm(scratch: Path) -> bool:
    folder = Path(snapshot_download(SMOLLM, allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"]))
    text = transformers.AutoTokenizer.from_pretrained(folder)(Path("docs/training.md").read_text())["input_ids"]
    ids = torch.tensor(text[: 3 * 4 * 33]).view(3, 4, 33)
    torch.manual_seed(0)
    model = peft.get_peft_model(load(folder), peft.LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"]))
    model.save_pretrained(scratch / "adapter")
    adamw = ADAMW | {"lr": 1e-3, "eps": 1e-6}
    keys = {"lora": {"adapter": str(scratch / "adapter")}, "parallel": {"dp": 2, "pp": 2}, "optimizer": adamw}
    ours, theirs = run(folder, ids, scratch, keys), train(model, ids, adamw)
    loaded = peft.PeftModel.from_pretrained(load(folder), scratch / "saved")
    return report("SmolLM2-135M, LoRA on dp 2 x pp 2", ours, theirs, loaded, model, 1e-3)


def write_fixture(folder: Path) -> None:
    model = random_model(QWEN3 | {"num_hidden_layers": 2})
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    ids = torch.randint(SMALL["vocab_size"], (4, 4, 8))
    ids[:, 0, 2] = QWEN3["pad_token_id"]
    (folder / "tokens").mkdir(exist_ok=True)
    save_file({"input_ids": ids}, folder / "tokens" / "ids.safetensors")
    (folder / "losses.json").write_text(json.dumps(train(model.double(), ids, ADAMW, CLIP)) + "\n")


def write_moe_fixture(folder: Path) -> None:
    """In layer 1, the bias sends every token to experts 0 and 1."""
    model = random_model(DEEPSEEK | {"num_hidden_layers": 4, "tie_word_embeddings": True})
    model.model.layers[1].mlp.gate.e_score_correction_bias[:2] += 10
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    ids = torch.randint(SMALL["vocab_size"], (3, 8, 9))
    (folder / "tokens").mkdir(exist_ok=True)
    save_file({"input_ids": ids}, folder / "tokens" / "ids.safetensors")
    (folder / "losses.json").write_text(json.dumps(train(model.double(), ids, ADAMW, CLIP)) + "\n")


def main(words: list[str]) -> bool:
    transformers.logging.disable_progress_bar()
    if "--fixture" in words:
        write_fixture(Path("tests/exec/training/qwen3"))
        write_moe_fixture(Path("tests/exec/training/deepseek"))
    results = []
    with tempfile.TemporaryDirectory() as root:

        def scratch() -> Path:
            return Path(tempfile.mkdtemp(dir=root))

        if not words or "families" in words:
            results += [check_family(name, scratch()) for name in FAMILIES] + [check_new_adapter(scratch())]
        if not words or "experts" in words:
            results += [check_family(name, scratch()) for name in MOE_FAMILIES]
        if not words or "smollm" in words:
            results.append(check_smollm(scratch()))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
