"""Makes DeepSpeed use Gloo alone, and not compile its shared-memory collectives. As a script, it then runs TRL's."""

import runpy
from importlib import import_module

import deepspeed

__all__ = ["deepspeed"]

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

if __name__ == "__main__":
    accelerate = import_module("accelerate")  # without a GPU, it would leave each rank by itself
    accelerate.PartialState._prepare_backend = lambda *_: ("gloo", accelerate.DistributedType.MULTI_CPU)
    runpy.run_module("trl.scripts.sft", run_name="__main__")
