"""Megatron-FSDP, set up as our exported flags say, moves the bytes that we planned, in the types that we planned.

It wraps plain PyTorch blocks with a Llama's parameters, on rank 0 of a fake process group, and is driven as
Megatron-LM drives it. Transformer Engine needs a GPU, so arithmetic and memory are not compared."""

import contextlib
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import torch
from megatron_fsdp import MixedPrecisionPolicy, fully_shard_model
from support.checks import meshwright, scratch_folder
from support.recorder import Recorder
from support.traffic import bytes_error, check
from torch import Tensor, nn
from torch import distributed as dist
from torch.utils.checkpoint import checkpoint

RANKS, WIDTH, VOCABULARY, BLOCKS, MICROBATCHES = 4, 256, 1024, 4, 2
JOB = f"gpus={RANKS} batch.global={RANKS * MICROBATCHES} batch.seq=8 model.model_type=llama model.hidden_size={WIDTH}"
JOB += f" model.num_hidden_layers={BLOCKS} model.intermediate_size={WIDTH} model.num_attention_heads=2"
JOB += f" model.vocab_size={VOCABULARY}"
LAYOUTS = [
    "parallel.zero=2",
    "parallel.zero=3",
    "parallel.zero=3 framework.fp32_gradients=false",
    "parallel.zero=3 recompute=full",
]


class Cpu(str):
    """For the current device, which is passed as a device and also written as cuda:N."""

    def __format__(self, _: str) -> str:
        return "0"


class Block(nn.Sequential):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH), *(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(7)))


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, recomputes: bool) -> None:
        super().__init__()
        self.recomputes = recomputes
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.norm, self.head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=True) if self.recomputes else block(x)
        return self.head(self.norm(x))


def record(flags: list[str]) -> Recorder:
    """The second step."""
    value_of = dict(zip(flags, flags[1:], strict=False))
    wide = value_of.get("--megatron-fsdp-main-grads-dtype") == "fp32"
    model = fully_shard_model(
        Model("--recompute-granularity" in flags).bfloat16(),
        device_mesh=dist.init_device_mesh("cpu", (RANKS, 1), mesh_dim_names=("fsdp", "tp")),
        dp_shard_dim="fsdp",
        tp_dim="tp",
        fsdp_unit_modules=[Block],
        zero_dp_strategy=value_of["--data-parallel-sharding-strategy"],
        device=torch.device("cpu"),
        mixed_precision_policy=MixedPrecisionPolicy(main_grads_dtype=torch.float32 if wide else None),
        sync_model_each_microbatch=False,
        preproc_state_dict_for_dcp_ckpt=False,
    )
    recorder = Recorder()
    with recorder:
        for _ in range(2):
            recorder.reset()
            model.zero_grad_buffer()
            for microbatch in range(MICROBATCHES):
                with model.no_sync() if microbatch + 1 < MICROBATCHES else contextlib.nullcontext():
                    model(torch.zeros(1, 8).long()).sum().backward()
            model.finish_grad_sync()
            model.install_optimized_model_weights()
    return recorder


def run(layout: str) -> bool:
    keys = [*JOB.split(), *layout.split()]
    recorder = record(meshwright("export", *keys)["text"].split())
    meshwright("plan", *keys, "-o", "plan.json")
    return check(layout, {"bytes": bytes_error(Path("plan.json"), recorder.received)}, {"bytes": 0.01})


if __name__ == "__main__":
    dist.init_process_group("fake", rank=0, world_size=RANKS)
    no_gpu: dict[str, Any] = {name: MagicMock() for name in ("Stream", "stream", "current_stream", "synchronize")}
    with scratch_folder(), patch.multiple(torch.cuda, current_device=lambda: Cpu("cpu"), **no_gpu):
        sys.exit(not all([run(layout) for layout in sys.argv[1:] or LAYOUTS]))
