"""What we export for torchtitan or for Accelerate trains on two CPU ranks, and its loss falls."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import tokenizers
from support.checks import ROOT, free_port, meshwright, passed, scratch_folder

# torchtitan's debugmodel, cut short.
SIZES = {"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 16}
SIZES |= {"vocab_size": 2048}
JOB = ["model.model_type=llama", *(f"model.{key}={value}" for key, value in SIZES.items())]
JOB += ["gpus=2", "batch.global=4", "batch.seq=32", "budget.tokens=768", "optimizer.lr=0.003"]
TITAN_LAYOUTS = [
    "parallel.zero=3 recompute=per_op loss=chunked",
    "parallel.pp=2 parallel.zero=1",
    "parallel.tp=2 parallel.sequence_parallel=true batch.micro=4 model.intermediate_size=512",
]


def write_text_and_tokenizer() -> None:
    words = [f"w{index}" for index in range(30)]
    Path("corpus").mkdir()
    Path("corpus/train.jsonl").write_text((json.dumps({"text": " ".join(words)}) + "\n") * 64)
    vocabulary = {word: index for index, word in enumerate(["<s>", "</s>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<s>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    Path("assets/hf").mkdir(parents=True)
    tokenizer.save("assets/hf/tokenizer.json")
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    Path("assets/hf/tokenizer_config.json").write_text(json.dumps(special))


def expect_learning(name: str, finished: bool, log: str, pattern: str) -> None:
    losses = [loss for loss in map(float, re.findall(pattern, re.sub(r"\x1b\[[\d;]+m", "", log))) if loss > 0]
    assert finished and len(losses) >= 6 and losses[-1] < losses[0], log
    passed(f"{name}: the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")


def titan_rank(main: Callable[[], None], rank: int, port: int) -> None:
    """As torchrun would start it. The last rank's log has the loss."""
    os.environ.update(RANK=str(rank), LOCAL_RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    with open(f"rank{rank}.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.path.insert(0, os.getcwd())
    sys.argv = ["train.py", "--module", "recipe", "--config", "job", "--metrics.log-freq", "1"]
    sys.argv += ["--dataloader.dataset", "c4_test", "--dataloader.dataset-path", "corpus"]
    main()


def train_torchtitan() -> None:
    main = import_module("support.torchtitan_on_cpu").load()
    for layout in TITAN_LAYOUTS:
        meshwright("export", "framework=torchtitan", *JOB, *layout.split(), "-o", "recipe.py")
        port = free_port()
        ranks = [get_context("fork").Process(target=titan_rank, args=(main, rank, port)) for rank in range(2)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(timeout=300)
            rank.kill()
        finished = all(rank.exitcode == 0 for rank in ranks)
        log = Path("rank1.log").read_text() + ("" if finished else Path("rank0.log").read_text())
        expect_learning(f"torchtitan, {layout}", finished, log, r"loss: +(-?[\d.]+)")


def train_accelerate() -> None:
    transformers = import_module("transformers")
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).save_pretrained("assets/hf")
    layout = "parallel.zero=3 recompute=full lora.rank=8 precision=fp32"
    meshwright("export", "framework=deepspeed", *JOB, *layout.split(), "-o", "finetune.sh")
    script = Path("finetune.sh")
    # DeepSpeed's own AdamW would need compiling too.
    text = script.read_text().replace("-m trl.scripts.sft", str(ROOT / "tests/interop/support/deepspeed_on_cpu.py"))
    script.write_text(text.replace('"params": {', '"params": {"torch_adam": true,'))
    command = ["sh", str(script), "--model_name_or_path", "assets/hf", "--dataset_name", "corpus"]
    command += ["--output_dir", "tuned", "--logging_steps", "1", "--report_to", "none"]
    # The launcher belongs to the peers' environment.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path[1:])}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    expect_learning(f"Accelerate, {layout}", done.returncode == 0, done.stdout, r"'loss': '?([\d.]+)")
    assert json.loads(Path("tuned/adapter_config.json").read_text())["r"] == 8


if __name__ == "__main__":
    with scratch_folder():
        os.environ.update(OMP_NUM_THREADS="1", HF_HOME=str(Path("hub").absolute()), TOKENIZERS_PARALLELISM="false")
        write_text_and_tokenizer()
        for name in sys.argv[1:] or ["torchtitan", "accelerate"]:
            {"torchtitan": train_torchtitan, "accelerate": train_accelerate}[name]()
