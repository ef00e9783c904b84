"""torchtitan's own parser reads the files that we export, and Paddle builds the configuration that we export."""

import importlib
import runpy
import subprocess
import sys
import typing
from pathlib import Path
from typing import Any

import tomllib
from support.checks import passed, scratch_folder

JOB = ["model=llama-3-8b", "gpus=16", "batch.global=32", "parallel.tp=2", "parallel.sequence_parallel=true"]


def export(target: str, *keys: str) -> Path:
    command = ["meshwright", "export", *JOB, *keys, "--to", target, "-o", "exported"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Path("exported")


def check_table(table: dict[str, Any], parsed: Any) -> None:
    types = typing.get_type_hints(type(parsed))
    for key, value in table.items():
        if isinstance(value, dict):
            check_table(value, getattr(parsed, key))
            continue
        assert getattr(parsed, key) == value, key
        assert typing.get_origin(types[key]) is not typing.Literal or value in typing.get_args(types[key]), key


def check_torchtitan() -> None:
    manager = importlib.import_module("torchtitan.config.manager").ConfigManager
    for keys in (
        ["parallel.zero=3", "parallel.offload=true", "parallel.cp=2", "precision=fp8", "recompute=selective"],
        ["parallel.zero=1", "parallel.pp=2", "pipeline.chunks=2", "recompute=full", "budget.tokens=1B"],
        ["parallel.zero=3", "model=qwen3-30b-a3b", "parallel.ep=4"],
    ):
        path = export("torchtitan", *keys)
        check_table(tomllib.loads(path.read_text()), manager().parse_args(["--job.config_file", str(path)]))
    passed("torchtitan's parser takes every key that we export")


def check_paddle() -> None:
    for keys in (
        ["parallel.pp=2", "pipeline.global_spec=model.rotary_emb"],
        ["parallel.pp=2", "pipeline.chunks=2"],
        [],
    ):
        made = runpy.run_path(str(export("paddle", *keys)))
        assert made["mesh"].get_dim_size("mp") == 2
        fresh = type(made["strategy"])()
        for line in Path("exported").read_text().splitlines():
            if line.startswith("strategy."):
                _, section, key = line.split(" = ")[0].split(".")
                assert hasattr(getattr(fresh, section), key), line
    passed("Paddle builds our mesh and plans, and its Strategy has every key that we set")


if __name__ == "__main__":
    with scratch_folder():
        {"torchtitan": check_torchtitan, "paddle": check_paddle}[sys.argv[1]]()
