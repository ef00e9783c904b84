"""The winners of seeded random searches, exported to the target that is named, pass its parser and validation."""

import json
import os
import random
import runpy
import subprocess
import sys
import traceback
import typing
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import tomllib
from support.checks import meshwright, passed, scratch_folder

SEARCHES = int(os.environ.get("SEARCHES", 8))
DENSE = ["llama-3-8b", "llama-3-70b", "qwen3-32b"]
SPARSE = ["qwen3-30b-a3b", "deepseek-v3"]
OTHERS = ["gpt2", "mistral-7b", "qwen2.5-7b", "mixtral-8x7b"]
# A search alone would seldom leave data parallelism on so few GPUs.
PINNED = ["parallel.tp=2", "parallel.pp=2", "parallel.cp=2", "parallel.pp=4", "parallel.zero=3", "recompute=full", ""]


def winners(framework: str, models: list[str], pinned: list[str]) -> Iterator[Any]:
    chance = random.Random(framework)
    for index in range(SEARCHES):
        model, gpus = chance.choice(models), chance.choice([8, 16])
        fixed, whole = pinned[index % len(pinned)], framework == "fsdp"  # a TOML file cannot shorten a model
        if whole:
            model, gpus = "llama-3-8b" if "pp" in fixed else model, 2 * gpus  # nor has its Qwen3 a pipeline
        keys = [f"framework={framework}", f"model.preset={model}", f"gpus={gpus}", *fixed.split()]
        keys += [f"batch.global={gpus * chance.choice([1, 2])}", f"batch.seq={1024 if model == 'gpt2' else 4096}"]
        if model != "gpt2" and not whole:
            keys.append(f"model.num_hidden_layers={4 if model == 'deepseek-v3' else chance.choice([8, 12])}")
        if framework == "torchtitan" and model != "deepseek-v3" and index % 2:
            keys += ["model.vocab_size=32000", "model.intermediate_size=8192"]  # sizes that it has no flavor for
        for layout in meshwright("search", *keys, "--top", 2)["best"]:
            yield layout["job"]


def fake_ranks(ranks: int) -> None:
    dist = import_module("torch.distributed")
    if dist.is_initialized():
        dist.destroy_process_group()
    dist.init_process_group("fake", rank=0, world_size=ranks)


def check_megatron(path: Path, plan: Any) -> None:
    """As on an H100 with Transformer Engine, up to the TransformerConfig."""
    torch, version = import_module("torch"), import_module("packaging.version").Version
    torch.jit.script, torch.cuda.get_device_capability = lambda function: function, lambda *_: (9, 0)
    vars(typing).setdefault("override", lambda method: method)
    vars(import_module("megatron.core.utils"))["get_te_version"] = lambda: version("2.16")
    arguments = import_module("megatron.training.arguments")
    for module, word in (("models.common.embeddings.rope_utils", "rotary"), ("transformer.moe.moe_utils", "fused_")):
        kernels = vars(import_module(f"megatron.core.{module}"))  # validation only asks whether they are there
        kernels.update({name: object() for name, kernel in kernels.items() if word in name and kernel is None})
    vars(arguments).update(get_device_arch_version=lambda: 9, _print_args=lambda *_: None)
    Path("torchrun").write_text('#!/bin/sh\nprintf "%s\\n" "${CUDA_DEVICE_MAX_CONNECTIONS:-8}" "$@"\n')
    Path("torchrun").chmod(0o755)
    environment = {"PATH": f"{Path.cwd()}:{os.defpath}", "MASTER_ADDR": "localhost"}
    connections, *words = subprocess.check_output(["sh", path], env=environment, text=True).splitlines()
    nodes, per_node = (int(words[words.index(flag) + 1]) for flag in ("--nnodes", "--nproc-per-node"))
    assert nodes * per_node == plan["ranks"]
    os.environ.update(WORLD_SIZE=str(plan["ranks"]), CUDA_DEVICE_MAX_CONNECTIONS=connections)
    sys.argv = [*words[words.index("pretrain_gpt.py") :], "--mock-data", "--tokenizer-type", "NullTokenizer"]
    parsed = arguments.validate_args(arguments.parse_args())
    import_module("megatron.training.argument_utils").core_transformer_config_from_args(parsed)


def check_toml_table(table: dict[str, Any], parsed: Any) -> None:
    types = typing.get_type_hints(type(parsed))
    for key, value in table.items():
        if isinstance(value, dict):
            check_toml_table(value, getattr(parsed, key))
            continue
        assert getattr(parsed, key) == value, key
        assert typing.get_origin(types[key]) is not typing.Literal or value in typing.get_args(types[key]), key


def check_torchtitan_toml(path: Path, plan: Any) -> None:
    config = import_module("torchtitan.config.manager").ConfigManager().parse_args(["--job.config_file", str(path)])
    check_toml_table(tomllib.loads(path.read_text()), config)
    degrees = config.parallelism
    import_module("torchtitan.distributed").ParallelDims(
        *(degrees.data_parallel_replicate_degree, degrees.data_parallel_shard_degree, degrees.context_parallel_degree),
        *(degrees.tensor_parallel_degree, degrees.pipeline_parallel_degree, degrees.expert_parallel_degree),
        *(degrees.expert_tensor_parallel_degree, plan["ranks"]),
    )


def check_torchtitan_3(path: Path, plan: Any) -> None:
    """torchtitan_step.py goes on from here, through whole steps."""
    config = import_module("torchtitan.config").ConfigManager().parse_args(["--module", path.stem, "--config", "job"])
    fake_ranks(plan["ranks"])
    dims = import_module("torchtitan.distributed").ParallelDims.from_config(config.parallelism, plan["ranks"])
    assert config.training.seq_len % dims.seq_len_divisor == 0
    config.model_spec.model.update_from_config(config=config)
    with import_module("torch").device("meta"):
        assert sum(weight.numel() for weight in config.model_spec.model.build().parameters()) == plan["parameters"]


def check_torchtitan_4(path: Path, plan: Any) -> None:
    config = import_module("torchtitan.config.loader").ConfigLoader().load(["--module", path.stem, "--config", "job"])
    keys = {key: getattr(config, key) for key in ("parallelism", "training", "debug", "activation_remat")}
    validation = import_module("torchtitan.config.validation")
    validation.validate_model_training_config(config.model, **keys, max_num_documents=None)
    fake_ranks(plan["ranks"])
    with import_module("torch").device("meta"):
        assert sum(weight.numel() for weight in config.model.build().parameters()) == plan["parameters"]


def check_deepspeed(path: Path, plan: Any) -> None:
    fake_ranks(plan["ranks"])
    import_module("support.deepspeed_on_cpu").deepspeed.init_distributed()
    given = json.loads(path.read_text())
    config = import_module("deepspeed.runtime.config").DeepSpeedConfig(given)  # which checks the batch's arithmetic
    assert config.world_size == plan["ranks"]
    assert config.zero_optimization_stage == given["zero_optimization"]["stage"]


def check_paddle(path: Path, plan: Any) -> None:
    made = runpy.run_path(str(path))
    if "sharding" in made:  # group_sharded_parallel goes no further without a GPU
        import_module("inspect").signature(made["group_sharded_parallel"]).bind(None, None, **made["sharding"])
        return
    assert len(made["mesh"].process_ids) == plan["ranks"]
    fresh = type(made["strategy"])()
    for line in path.read_text().splitlines():
        if line.startswith("strategy."):
            _, section, key = line.split(" = ")[0].split(".")
            assert hasattr(getattr(fresh, section), key), line


FOR_TORCHTITAN = [keys for keys in PINNED if "zero" not in keys] + ["parallel.offload=true"]
# The profile to search for, its models, the keys that its searches take in turn, and the check.
TARGETS: dict[str, tuple[str, list[str], list[str], Callable[[Path, Any], None]]] = {
    "megatron": ("megatron-core", DENSE + SPARSE + OTHERS, [*PINNED, "precision=fp8"], check_megatron),
    "torchtitan": ("fsdp", ["llama-3-8b", "qwen3-32b", "qwen3-30b-a3b"], FOR_TORCHTITAN, check_torchtitan_toml),
    "torchtitan-0.3": ("torchtitan", DENSE + SPARSE, FOR_TORCHTITAN, check_torchtitan_3),
    "torchtitan-0.4": ("torchtitan", DENSE + SPARSE, [f"recompute=none {k}" for k in PINNED[:4]], check_torchtitan_4),
    "deepspeed": ("deepspeed", DENSE + OTHERS, ["", "parallel.zero=3", "parallel.offload=true"], check_deepspeed),
    "paddle": ("paddle", DENSE, [*PINNED[:2], "parallel.offload=true", "pipeline.chunks=2", ""], check_paddle),
}


def main(target: str) -> None:
    framework, models, pinned, check = TARGETS[target]
    sys.path.insert(0, str(Path.cwd()))
    count, failures = 0, 0
    for count, job in enumerate(winners(framework, models, pinned), start=1):
        Path("job.json").write_text(json.dumps(job))
        path = Path(f"layout{count}.py")  # where it is a module, each needs a name of its own
        try:
            path.write_text(meshwright("export", "job.json", "--to", target)["text"])
            import_module("importlib").invalidate_caches()
            check(path, meshwright("plan", "job.json"))
        except (Exception, SystemExit):
            print(f"FAILED  {job}\n{traceback.format_exc(limit=-3)}", flush=True)
            failures += 1
    assert count >= SEARCHES and not failures
    passed(f"{target} takes {count} layouts")


if __name__ == "__main__":
    with scratch_folder():
        main(sys.argv[1])
