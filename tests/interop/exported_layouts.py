"""What we export holds against torchtitan's definition of its keys, and Paddle builds our configuration."""

import dataclasses
import importlib.util
import runpy
import subprocess
import sys
import tomllib
import typing
from pathlib import Path
from typing import Any

from support.checks import passed, scratch_folder

JOB = ["model=llama-3-8b", "gpus=16", "batch.global=32", "parallel.tp=2", "parallel.sequence_parallel=true"]


def export(target: str, *keys: str) -> Path:
    command = ["meshwright", "export", *JOB, *keys, "--to", target, "-o", "exported"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Path("exported")


def check_table(table: dict[str, Any], section: Any) -> None:
    types = typing.get_type_hints(section)
    for key, value in table.items():
        assert key in types, f"{section.__name__} has no {key}"
        if dataclasses.is_dataclass(types[key]):
            check_table(value, types[key])
        elif typing.get_origin(types[key]) is typing.Literal:
            assert value in typing.get_args(types[key]), (key, value)
        elif types[key] in (int, float, bool, str):
            assert type(value) is types[key], (key, value)


def check_torchtitan() -> None:
    # The package itself needs Triton; the file that defines its keys does not.
    package = importlib.util.find_spec("torchtitan")
    assert package and package.origin
    config = runpy.run_path(str(Path(package.origin).parent / "config/job_config.py"))["JobConfig"]
    for keys in (
        ["parallel.zero=3", "parallel.offload=true", "parallel.cp=2", "precision=fp8", "recompute=selective"],
        ["parallel.zero=2", "parallel.pp=2", "pipeline.chunks=2", "recompute=full", "budget.tokens=1B"],
        ["parallel.zero=3", "model=qwen3-30b-a3b", "parallel.ep=4"],
    ):
        check_table(tomllib.loads(export("torchtitan", *keys).read_text()), config)
    passed("torchtitan's JobConfig has every key that we export, with that type")


def check_paddle() -> None:
    for keys in (["parallel.pp=2", "pipeline.global_spec=model.rotary_emb"], ["parallel.pp=2", "pipeline.chunks=2"], []):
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
