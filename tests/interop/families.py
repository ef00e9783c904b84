"""A small model of every family beside transformers: its checkpoint's names and shapes, and its matmuls' operations."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml  # type: ignore[import-untyped,unused-ignore]
from safetensors import safe_open
from support.checks import ROOT, meshwright, passed, scratch_folder
from torch.utils.flop_counter import FlopCounterMode

SEQ = 16
HEADS = {
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
    "ForTokenClassification": transformers.AutoModelForTokenClassification,
}


def build(keys: dict[str, Any]) -> Any:
    config = transformers.AutoConfig.for_model(**keys)
    name = "".join(keys.get("architectures", []))
    auto = next((auto for end, auto in HEADS.items() if name.endswith(end)), transformers.AutoModelForCausalLM)
    return auto.from_config(config, attn_implementation="eager", experts_implementation="eager")


def weight_matmul_flops(model: Any) -> int:
    """Of a forward and a backward pass. Products of activations alone are batched, as are only Llama 4's experts."""
    with FlopCounterMode(display=False) as counter:
        model(input_ids=torch.randint(1, 90, (1, SEQ)), use_cache=False).logits.sum().backward()
    counts = counter.get_flop_counts()
    total = sum(flops for op, flops in counts["Global"].items() if str(op) in ("aten.mm", "aten.addmm"))
    if model.config.model_type == "llama4_text":
        # transformers gives every token to every expert, with a weight of zero for those that it did not choose.
        dense = sum(ops[torch.ops.aten.bmm] for name, ops in counts.items() if name.endswith(".experts"))
        total += dense * model.config.num_experts_per_tok // model.config.num_local_experts
    return int(total)


def check(keys: dict[str, Any], folder: Path) -> str:
    """Returns what differs. Our side reads both the keys as typed, and the config that transformers saved."""
    model = build(keys)
    model.save_pretrained(folder)
    with safe_open(folder / "model.safetensors", "pt") as file:
        theirs = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118 (it is no dict)
    flops = weight_matmul_flops(model)
    typed = folder / "typed.yaml"
    typed.write_text(yaml.safe_dump(keys))
    for source in (folder, typed):
        shards = meshwright("plan", f"model={source}", "src={layout: hf}", "dst={layout: hf}", "--shards")["src_shards"]
        ours = {shard["tensor"]: shard["shape"] for shard in shards}
        if ours != theirs:
            odd = sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
            return ", ".join(f"{name} is {ours.get(name)}, not {theirs.get(name)}" for name in odd[:4])
        plan = meshwright("plan", f"model={source}", f"batch.seq={SEQ}", "framework=meshwright")
        if plan["parameters"] != model.num_parameters():
            return f"{plan['parameters']} parameters, not {model.num_parameters()}"
        if abs(plan["matmul_flops"] / flops - 1) > 0.01:
            return f"{plan['matmul_flops']} matmul operations, not {flops}"
        if unread := [note for note in plan["notes"] if "does not model" in note]:
            return str(unread[0])
    passed(f"{keys['model_type']}: {len(theirs)} tensors; matmul operations {plan['matmul_flops'] / flops - 1:+.2%}")
    return ""


def main() -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    listed = yaml.safe_load((ROOT / "tests/model/nn/small_models.yaml").read_text())
    failures = 0
    with scratch_folder():
        for index, parts in enumerate(listed["models"]):
            keys = listed["common"] | {key: value for part in parts for key, value in part.items()}
            if keys["model_type"] == "megatron_gpt":  # transformers has no such model
                continue
            if difference := check(keys, Path(str(index)).resolve()):
                print(f"FAILED  {keys['model_type']}: {difference}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
