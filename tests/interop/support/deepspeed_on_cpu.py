"""Makes DeepSpeed use Gloo alone, and not compile its shared-memory collectives. As a script, it then runs TRL's."""

import runpy

import deepspeed

__all__ = ["deepspeed"]

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

if __name__ == "__main__":
    runpy.run_module("trl.scripts.sft", run_name="__main__")
