"""DeepSpeed trains a transformers model on two CPU ranks with the JSON that we export, and does what we planned.

A CPU cannot tell the device's memory from the host's, so under offload it is their sum that is compared."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from support.checks import passed, scratch_folder
from support.deepspeed_on_cpu import deepspeed
from support.recorder import Recorder, errors
from support.traffic import check
from torch import distributed as dist
from torch import multiprocessing

SEQ, MICRO = 32, 2
SIZES = {
    "num_hidden_layers": 6,
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_attention_heads": 4,
    "vocab_size": 512,
}
# Buckets and stage 3's limits are scaled down with the model.
JOB = "framework.preset=deepspeed framework.bucket_bytes=128KiB framework.reuse_distance=1.3e5"
JOB += " framework.prefetch_parameters=1e4 framework.persistent_elements=100"
JOB += f" gpus=2 batch.micro={MICRO} batch.seq={SEQ}"
LAYOUTS = [
    "parallel.zero=0 batch.global=8",
    "parallel.zero=1 batch.global=8",
    "parallel.zero=2 batch.global=8",
    "parallel.zero=2 batch.global=4 recompute=full framework.overlap_reduce=false",
    "parallel.zero=3 batch.global=8",
    "parallel.zero=3 batch.global=4 recompute=full",
    "parallel.zero=3 batch.global=4 framework.live_parameters=1.3e5",
    "parallel.zero=3 batch.global=4 framework.live_parameters=5e4 framework.reuse_distance=5e4 recompute=full",
    "parallel.zero=3 batch.global=4 framework.prefetch_parameters=0 model.tie_word_embeddings=true",
    "parallel.zero=1 batch.global=8 parallel.offload=optimizer",
    "parallel.zero=2 batch.global=8 parallel.offload=optimizer",
    "parallel.zero=3 batch.global=8 parallel.offload=optimizer",
    "parallel.zero=3 batch.global=8 parallel.offload=parameters",
]
LIMITS = {"bytes": 0.03, "flops": 0.005, "memory": 0.1}


def train(keys: list[str], rank: int) -> Recorder:
    """Records the third step, by when stage 3 prefetches."""
    name = f"ds_config.{rank}.json"
    subprocess.run(["meshwright", "export", *keys, "-o", name], check=True, stdout=subprocess.DEVNULL)
    config = json.loads(Path(name).read_text())
    config["optimizer"]["params"] |= {"torch_adam": True, "fused": True}  # its own kernel would need compiling
    config["zero_force_ds_cpu_optimizer"] = False
    recorder, losses = Recorder(), []
    torch.manual_seed(0)
    with recorder:
        tied = "model.tie_word_embeddings=true" in keys
        model = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**SIZES, use_cache=False, tie_word_embeddings=tied)
        )
        if "recompute=full" in keys:
            model.activation_checkpointing_enable()
        engine = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]
        tokens = torch.randint(SIZES["vocab_size"], (MICRO, SEQ))
        for _ in range(3):
            recorder.reset()
            for _ in range(config["gradient_accumulation_steps"]):
                loss = engine(input_ids=tokens, labels=tokens).loss
                engine.backward(loss)
                engine.step()
            losses.append(loss.item())
    assert losses[2] < losses[0], losses
    engine.destroy()
    return recorder


def run(rank: int, layouts: list[str]) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{Path('store').absolute()}", rank=rank, world_size=2)
    results = []
    for layout in layouts:
        keys = [*JOB.split(), "model.model_type=llama", *(f"model.{k}={v}" for k, v in SIZES.items()), *layout.split()]
        recorder = train(keys, rank)
        if rank == 0:
            results.append(check(layout, errors(keys, recorder), LIMITS))
    assert all(results)


if __name__ == "__main__":
    with scratch_folder():
        multiprocessing.start_processes(run, (sys.argv[1:] or LAYOUTS,), nprocs=2, start_method="fork")
    passed("DeepSpeed's loss fell at every stage")
