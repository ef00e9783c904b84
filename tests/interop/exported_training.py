"""What we export for torchtitan or for Accelerate trains on two CPU ranks, and its loss falls."""

import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import tokenizers
from support.checks import ROOT, meshwright, passed, scratch_folder

# torchtitan's debugmodel, cut short.
SIZES = {"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 16}
SIZES |= {"vocab_size": 2048}
JOB = ["model.model_type=llama", *(f"model.{key}={value}" for key, value in SIZES.items())]
JOB += ["gpus=2", "batch.global=4", "batch.seq=32", "budget.tokens=768", "optimizer.lr=0.003"]


def write_text_and_tokenizer() -> None:
    words = [f"w{index}" for index in range(30)]
    Path("text").mkdir()
    Path("text/train.jsonl").write_text((json.dumps({"text": " ".join(words)}) + "\n") * 64)
    vocabulary = {word: index for index, word in enumerate(["<s>", "</s>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<s>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    Path("assets/hf").mkdir(parents=True)
    tokenizer.save("assets/hf/tokenizer.json")
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    Path("assets/hf/tokenizer_config.json").write_text(json.dumps(special))


def expect_learning(name: str, command: list[str], pattern: str) -> None:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HOME": str(Path("hub").absolute())}
    environment["PYTHONPATH"] = os.pathsep.join([".", *sys.path[1:]])  # the launchers belong to the peers' environment
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    losses = [loss for loss in map(float, re.findall(pattern, re.sub(r"\x1b\[\d+m", "", done.stdout))) if loss > 0]
    assert done.returncode == 0 and len(losses) >= 6 and losses[-1] < losses[0], done.stdout
    passed(f"{name}: the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")


def train_torchtitan() -> None:
    command = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    command += [str(ROOT / "tests/interop/support/torchtitan_on_cpu.py"), "--module", "recipe", "--config", "job"]
    command += ["--dataloader.dataset", "c4_test", "--dataloader.dataset-path", "text", "--metrics.log-freq", "1"]
    for layout in ("parallel.zero=3 recompute=per_op loss=chunked", "parallel.pp=2 parallel.zero=1"):
        meshwright("export", "framework=torchtitan", *JOB, *layout.split(), "-o", "recipe.py")
        expect_learning(f"torchtitan, {layout}", command, r"loss: +(-?[\d.]+)")


def train_accelerate() -> None:
    transformers = import_module("transformers")
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).save_pretrained("assets/hf")
    layout = "parallel.zero=3 recompute=full lora.rank=8 precision=fp32"
    meshwright("export", "framework=deepspeed", *JOB, *layout.split(), "-o", "finetune.sh")
    script = Path("finetune.sh")
    # DeepSpeed's own AdamW would need compiling too.
    text = script.read_text().replace("-m trl.scripts.sft", str(ROOT / "tests/interop/support/deepspeed_on_cpu.py"))
    script.write_text(text.replace('"params": {', '"params": {"torch_adam": true,'))
    command = ["sh", str(script), "--model_name_or_path", "assets/hf", "--dataset_name", "text"]
    command += ["--output_dir", "tuned", "--logging_steps", "1", "--report_to", "none"]
    expect_learning(f"Accelerate, {layout}", command, r"'loss': '?([\d.]+)")
    assert json.loads(Path("tuned/adapter_config.json").read_text())["r"] == 8


if __name__ == "__main__":
    with scratch_folder():
        write_text_and_tokenizer()
        for name in sys.argv[1:] or ["torchtitan", "accelerate"]:
            {"torchtitan": train_torchtitan, "accelerate": train_accelerate}[name]()
