"""Paddle splits a model over two CPU ranks where `describe` says that its twin in PyTorch balances.

It takes no step: Paddle's CPU build crashes when one stage sends to the next.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import paddle
import paddle.distributed as dist
from support.checks import passed, scratch_folder
from support.paddle_ranks import RANKS, on_ranks

WIDTH, BLOCKS = 256, 4


def network(nn: Any, layer: Any, stack: Any) -> Any:
    """The same modules under the same names, in either library."""

    def forward(self: Any, x: Any) -> Any:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x)

    model = type("Network", (layer,), {"forward": forward})()
    model.stem = nn.Linear(8, WIDTH)
    model.blocks = stack([nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(BLOCKS)])
    model.head = nn.Linear(WIDTH, 2)
    return model


def split_spec() -> dict[str, Any]:
    import meshwright.torch as mwt
    import torch

    twin = network(torch.nn, torch.nn.Module, torch.nn.ModuleList)
    return dict(mwt.describe(twin, torch.ones(4096, 8)).split_spec(RANKS, to="paddle"))


def place_stages(split: dict[str, Any]) -> None:
    model = network(paddle.nn, paddle.nn.Layer, paddle.nn.LayerList)
    dist.init_parallel_env()
    mesh = dist.ProcessMesh(list(range(RANKS)), dim_names=["pp"])
    model, _ = dist.parallelize(model, mesh=mesh, config={"pp_config": {"split_spec": split}})
    holders = [block[0].weight.process_mesh.process_ids for block in model.blocks]
    assert holders == [[0], [0], [1], [1]], holders


if __name__ == "__main__":
    if len(sys.argv) > 1:
        place_stages(pickle.loads(Path(sys.argv[1]).read_bytes()))
    else:
        with scratch_folder():
            found = split_spec()
            Path("split.pickle").write_bytes(pickle.dumps(found))
            on_ranks("split.pickle")
            passed(f"Paddle places the stages at {found}")
