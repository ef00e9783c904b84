"""torchtitan 0.3 runs the recipes that we export, at full width on fake tensors, and does what we planned.

Its own model, parallelize and pipelining functions, loss, optimizer and Trainer.train_step run on rank 0 of a fake
process group. Attention and RMSNorm keep what their fused CUDA kernels keep. Any arguments are one job's keys."""

import gc
import itertools
import multiprocessing
import runpy
import subprocess
import sys
from typing import Any
from unittest.mock import MagicMock

import torch
from support.checks import meshwright, scratch_folder
from support.recorder import Recorder, errors
from support.traffic import check
from torch import Tensor
from torch import distributed as dist
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.distributed.pipelining import PipelineStage
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torchtitan.components.loss import ChunkedLossWrapper
from torchtitan.distributed import parallel_dims, pipeline_parallel, utils
from torchtitan.models import common
from torchtitan.protocols.module import Module
from torchtitan.trainer import Trainer

LLAMA = "model.preset=llama-3-8b model.num_hidden_layers=6 batch.seq=4096"
QWEN = "model.preset=qwen3-30b-a3b model.num_hidden_layers=4 batch.seq=4096 moe.routing=balanced"
JOBS = [
    (LLAMA, "parallel.dp=8 parallel.zero=3 recompute=per_op"),
    (LLAMA, "parallel.dp=16 parallel.shard=4 parallel.zero=2 batch.global=32 loss=chunked"),
    (LLAMA, "parallel.dp=2 parallel.tp=2 parallel.cp=2 parallel.zero=3 parallel.sequence_parallel=true recompute=full"),
    (QWEN, "parallel.dp=16 parallel.ep=4 parallel.zero=3 recompute=per_op loss=chunked"),
    (LLAMA, "parallel.dp=4 parallel.pp=2 parallel.zero=1 batch.global=16"),
    (LLAMA, "parallel.dp=4 parallel.pp=2 parallel.zero=1 batch.global=16 pipeline.schedule=gpipe recompute=full"),
    (LLAMA, "parallel.dp=4 parallel.pp=2 parallel.zero=1 batch.global=16 pipeline.chunks=2 recompute=per_op"),
    (LLAMA, "parallel.dp=2 parallel.tp=2 parallel.pp=2 parallel.zero=1 batch.global=8 parallel.sequence_parallel=true"),
]
LIMITS = {"bytes": 0.01, "flops": 0.005, "memory": 0.06}


class FusedNorm(torch.autograd.Function):  # type: ignore[misc]
    """Keeps its input and a float32 a row, where a CPU's would keep float32 copies."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, x.new_empty(x.shape[:-1], dtype=torch.float32))
        return x.new_empty(x.shape)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, ...]:
        return tuple(t.new_empty(t.shape) for t in ctx.saved_tensors[:2])


def flash(self: Any, q_BLNH: Tensor, k_BLNH: Tensor, v_BLNH: Tensor, **_: Any) -> Tensor:
    """For FlexAttention, which needs a compiler: keeps q, k, v, the result, and a float32 a row and head."""
    starts = q_BLNH.new_empty(len(q_BLNH) + 1, dtype=torch.int32)
    q, k, v = (t.flatten(0, 1) for t in (q_BLNH, k_BLNH, v_BLNH))
    return torch.ops.torch_attn._varlen_attn(q, k, v, starts, starts, len(q), len(k), True)[0].view(q_BLNH.shape)


def stand_in_for_a_gpu(recorder: Recorder) -> None:
    infer, resize = ShardingPropagator._propagate_tensor_meta_non_cached, torch.UntypedStorage.resize_

    def unseen_infer(*args: Any) -> Any:  # DTensor infers shapes by running ops at their global size
        before, recorder.paused = recorder.paused, True
        result, recorder.paused = infer(*args), before
        return result

    def seen_resize(storage: Any, size: int) -> Any:  # how FSDP2 frees weights
        result = resize(storage, size)
        recorder.see(storage)
        return result

    ShardingPropagator._propagate_tensor_meta_non_cached = unseen_infer
    torch.UntypedStorage.resize_ = seen_resize
    torch.nn.functional.rms_norm = lambda x, shape, weight, eps: FusedNorm.apply(x, weight)
    common.FlexAttention.forward, parallel_dims.device_type = flash, "cpu"
    common.decoder.Decoder.get_attention_masks = lambda _, positions: None
    Module._init_self_parameters = lambda _: None  # there are no values to draw
    # The router asks for autocast to float32, which CUDA grants and a CPU would turn off.
    torch.autocast = type("Autocast", (torch.autocast,), {"_enabled": property(lambda _: True, lambda *_: None)})


def state_boundaries(config: Any) -> None:
    """A fake process group cannot pass shapes between stages, so each stage is told its own."""
    degrees = config.parallelism
    micro, seq = degrees.pipeline_parallel_microbatch_size, config.training.seq_len // degrees.context_parallel_degree
    rows = seq // (degrees.tensor_parallel_degree if degrees.enable_sequence_parallel else 1)
    hidden = torch.empty(
        micro, rows, config.model_spec.model.dim, dtype=torch.bfloat16, device="meta", requires_grad=True
    )
    tokens = torch.empty(micro, seq, dtype=torch.long, device="meta")

    def stage(module: Any, index: int, *args: Any, **kwargs: Any) -> Any:
        return PipelineStage(module, index, *args, input_args=hidden if index else tokens, output_args=hidden, **kwargs)

    pipeline_parallel.PipelineStage = stage


def record(config: Any, ranks: int) -> Recorder:
    """The second step."""
    recorder, spec, trainer, degrees = Recorder(), config.model_spec, Trainer.__new__(Trainer), config.parallelism
    stand_in_for_a_gpu(recorder)
    dist.init_process_group("fake", rank=0, world_size=ranks)
    dims = parallel_dims.ParallelDims.from_config(degrees, ranks)
    dims.build_mesh()
    utils.set_spmd_backend(degrees.spmd_backend)
    spec.model.update_from_config(config=config)
    with torch.device("meta"):
        model = spec.model.build()
    loss, training, cpu = config.loss.build(compile_config=config.compile), config.training, torch.device("cpu")
    keys = {"parallel_dims": dims, "training": training, "parallelism": degrees, "compile_config": config.compile}
    keys |= {"ac_config": config.activation_checkpoint, "dump_folder": ""}
    micro = degrees.pipeline_parallel_microbatch_size if dims.pp_enabled else training.local_batch_size
    if dims.pp_enabled:
        state_boundaries(config)
        trainer.pp_schedule, parts, trainer.pp_has_first_stage, trainer.pp_has_last_stage = spec.pipelining_fn(
            model, **keys, device=cpu, model_config=spec.model, parallelize_fn=spec.parallelize_fn, loss_fn=loss
        )
    else:
        parts = [spec.parallelize_fn(model, **keys)]
        model._skip_lm_head, loss.lm_head = isinstance(loss, ChunkedLossWrapper), model.lm_head
    if moe := spec.model.layers[-1].moe:  # the sizes of the all-to-alls, which are read back from the device
        routed = micro * training.seq_len * moe.router.top_k // (dims.tp * dims.cp * dims.ep)
        FakeTensor.tolist = lambda _: [routed] * dims.ep
    gc.disable()  # as torchtitan does
    with FakeTensorMode(allow_non_fake_inputs=True), recorder:
        for part in parts:
            part.to_empty(device="cpu").init_weights()
        optimizers, tokens = config.optimizer.build(model_parts=parts), torch.zeros(3, micro, training.seq_len).long()
        if spec.post_optimizer_build_fn:
            spec.post_optimizer_build_fn(optimizers, parts, dims)
        vars(trainer).update(
            config=config,
            parallel_dims=dims,
            device=cpu,
            model_config=spec.model,
            model_parts=parts,
            loss_fn=loss,
            optimizers=optimizers,
            lr_schedulers=MagicMock(),
            checkpointer=MagicMock(),
            metrics_processor=MagicMock(should_log=lambda _: False),
            step=0,
            ntokens_seen=0,
            gradient_accumulation_steps=training.global_batch_size
            // (training.local_batch_size * dims.dp_shard * dims.dp_replicate),
            num_pipeline_parallel_microbatches=training.local_batch_size // micro,
            fwd_bwd_fn=trainer._forward_backward_body,
            train_context=utils.get_spmd_context(parallel_dims=dims),
        )
        for _ in range(2):
            recorder.reset()
            trainer.train_step(({"input": tokens[0], "positions": tokens[1]}, tokens[2]) for _ in itertools.count())
    return recorder


def run(keys: list[str]) -> bool:
    job = ["framework=torchtitan", *keys]
    subprocess.run(["meshwright", "export", *job, "-o", "recipe.py"], check=True, stdout=subprocess.DEVNULL)
    recorder = record(runpy.run_path("recipe.py")["job"](), meshwright("plan", *job)["ranks"])
    return check(" ".join(keys), errors(job, recorder), LIMITS)


if __name__ == "__main__":
    results = []
    with scratch_folder():
        for given in [sys.argv[1:]] if sys.argv[1:] else [f"{model} {layout}".split() for model, layout in JOBS]:
            with multiprocessing.get_context("fork").Pool(1) as fresh:  # process groups and patches are global
                results.append(fresh.apply(run, (given,)))
    sys.exit(not all(results))
