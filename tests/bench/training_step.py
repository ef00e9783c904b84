"""Times a training step of meshwright and of PyTorch eager, on the same weights, tokens and cores."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

ADAMW = {"lr": 1e-4, "betas": (0.9, 0.95), "eps": 1e-8, "weight_decay": 0.1}
SMALL_MOE: dict[str, Any] = {"num_hidden_layers": 4, "hidden_size": 384, "vocab_size": 4096, "head_dim": 64}
SMALL_MOE |= {"num_attention_heads": 6, "num_key_value_heads": 2}
SMALL_MOE |= {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 256}


def small_moe(folder: str) -> str:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("qwen3_moe", **SMALL_MOE)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def ours(program: str, weights: str, ids: torch.Tensor) -> tuple[float, list[float]]:
    steps, batch, length = ids.shape
    with tempfile.TemporaryDirectory() as folder:
        tokens = str(Path(folder, "tokens.safetensors"))
        save_file({"input_ids": ids}, tokens)
        job = {
            "kind": "train",
            "model": weights,
            "precision": "fp32",
            "batch": {"global": batch, "micro": batch, "seq": length - 1},
            "optimizer": ADAMW,
            "data": {"weights": weights, "tokens": tokens, "steps": steps},
        }
        command = [program, "run", "-", "--backend", "cpu", "--compute", "real", "--no-store", "--json"]
        done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True)
    result = json.loads(done.stdout)
    return result["time_s"], result["losses"]


def eager(weights: str, ids: torch.Tensor) -> tuple[float, list[float]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(weights, dtype=torch.float32).train()
    optimizer = torch.optim.AdamW(model.parameters(), **ADAMW)
    seconds, losses = [], []
    for batch in ids:
        start = time.perf_counter()
        logits = model(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return statistics.median(seconds), losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or moe, a random Qwen3-MoE")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--seq", type=int, default=256)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    transformers.logging.disable_progress_bar()

    scratch = tempfile.TemporaryDirectory()
    files = ["config.json", "model*.safetensors*"]
    weights = small_moe(scratch.name) if args.model == "moe" else snapshot_download(args.model, allow_patterns=files)
    words = json.loads(Path(weights, "config.json").read_text())["vocab_size"]
    ids = torch.randint(words, (args.steps, args.batch, args.seq + 1), generator=torch.Generator().manual_seed(0))
    our_seconds, our_losses = ours(args.program, weights, ids)
    eager_seconds, eager_losses = eager(weights, ids)
    scratch.cleanup()

    gap = max(abs(a - b) for a, b in zip(our_losses, eager_losses, strict=True))
    print(f"{args.model}, float32, {args.batch} x {args.seq} tokens, {args.threads} threads")
    print(f"meshwright     {our_seconds:.2f} s  (median of {args.steps} steps)")
    print(f"PyTorch eager  {eager_seconds:.2f} s  (torch {torch.__version__})")
    print(f"ratio          {our_seconds / eager_seconds:.2f}    (limit 1); losses differ by at most {gap:.1e}")
    return 0 if gap < 1e-3 else 1


if __name__ == "__main__":
    sys.exit(main())
