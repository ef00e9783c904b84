"""transformers and PEFT load the folders that convert and run --save write, and compute the same with them."""

import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import save_torch_state_dict
from peft import PeftModel
from safetensors.torch import save_file
from support.checks import keep_fixture, meshwright, passed, pattern, scratch_folder
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

STEPS, BATCH, SEQUENCE = 3, 4, 8


def load(folder: str) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def train(steps: int, *arguments: str) -> list[float]:
    job = {
        "model": "start",
        "precision": "fp32",
        "batch": {"global": BATCH, "micro": 1, "seq": SEQUENCE},
        "optimizer": {"lr": 0.02},
        "data": {"weights": "start", "tokens": "tokens.safetensors", "steps": steps},
    }
    Path("job.json").write_text(json.dumps(job))
    return list(meshwright("run", "job.json", *arguments)["losses"])


def assert_next_loss(model: Any, tokens: torch.Tensor, wanted: float) -> None:
    """The model that was saved before the last step must give that step's loss."""
    logits = model(tokens[-1, :, :-1]).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[-1, :, 1:].flatten()).item()
    assert abs(loss - wanted) < 1e-4, f"{loss} is not {wanted}"


def write_small_shards() -> None:
    """What transformers does to shard a folder, on tensors small enough to keep."""
    tensors = {name: torch.tensor(pattern(name, [4, 3], "float32"), dtype=torch.float32).view(4, 3) for name in "abc"}
    Path("hf").mkdir()
    save_torch_state_dict(tensors, "hf", max_shard_size=100)
    keep_fixture(Path("hf"))
    assert len(meshwright("checkpoint", "inspect", "hf")["files"]) == 2


def main() -> None:
    write_small_shards()
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    start = LlamaForCausalLM(LlamaConfig(vocab_size=37, num_hidden_layers=2, **sizes))
    start.save_pretrained("start", max_shard_size="8KB")
    tokens = torch.randint(37, (STEPS, BATCH, SEQUENCE + 1))
    save_file({"input_ids": tokens}, "tokens.safetensors")

    meshwright("checkpoint", "convert", "start", "cut", "--to", "dcp", "dst.mesh=3", "dst.placements=S0")
    assert meshwright("checkpoint", "convert", "cut", "back", "--to", "hf", "max_shard_size=5KB")["files"] > 1
    assert torch.equal(load("back")(tokens[0]).logits, start(tokens[0]).logits)
    passed("a sharded folder from transformers goes to dcp and back, and gives the same logits")

    layout = ["parallel.dp=2", "parallel.tp=2", "parallel.zero=1"]
    train(STEPS - 1, *layout, "--save", "trained")
    assert_next_loss(load("trained"), tokens, train(STEPS, *layout)[-1])
    passed("transformers loads the weights that 4 ranks trained and saved, and gives our next loss")

    lora = ["parallel.tp=2", "lora={rank: 2, alpha: 8, targets: [q_proj, v_proj, down_proj]}"]
    train(STEPS - 1, *lora, "--save", "adapter")
    assert_next_loss(PeftModel.from_pretrained(load("start"), "adapter"), tokens, train(STEPS, *lora)[-1])
    passed("PEFT loads the adapter that 2 ranks trained and saved, and gives our next loss")


if __name__ == "__main__":
    with scratch_folder():
        main()
