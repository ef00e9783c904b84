"""Under the layouts that we export, a Llama-like model in Paddle has on two CPU ranks the losses that it has on one.

Its group-sharded stages also move the bytes that we planned."""

import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from support.checks import meshwright, passed, scratch_folder
from support.paddle_on_cpu import received, stand_in_for_a_gpu
from support.paddle_ranks import RANKS, on_ranks
from support.traffic import bytes_error, check

WIDTH, VOCABULARY, BATCH, SEQ = 128, 128, 4, 8
JOB = f"gpus={RANKS} precision=fp32 batch.global={BATCH} batch.seq={SEQ} model.model_type=llama optimizer.clip=0"
JOB += (
    f" model.num_hidden_layers=2 model.hidden_size={WIDTH} model.intermediate_size={WIDTH} model.num_attention_heads=2"
)
JOB += f" model.vocab_size={VOCABULARY} framework.persistent_elements=1000"
# On a CPU, Paddle has no reduce-scatter for `parallelize` to shard state with, and no 16-bit matmul.
LAYOUTS = [
    f"framework.preset=paddle parallel.tp=2 batch.micro={BATCH}",
    f"framework.preset=paddle parallel.dp=2 batch.micro={BATCH // 2} parallel.zero=0",
    "framework.preset=paddle-group-sharded batch.micro=1 parallel.zero=2",
    "framework.preset=paddle-group-sharded batch.micro=1 parallel.zero=3",
    "framework.preset=paddle-group-sharded batch.micro=1 parallel.zero=3 recompute=full",
    "framework.preset=paddle batch.micro=1 parallel.zero=3 parallel.offload=parameters",
]


def layer(forward: Any, **parts: Any) -> Any:
    made = type("Part", (nn.Layer,), {"forward": forward})()
    for name, part in parts.items():
        setattr(made, name, part)
    return made


def linears(*names: str) -> dict[str, Any]:
    return {f"{name}_proj": nn.Linear(WIDTH, WIDTH, bias_attr=False) for name in names}


def norm() -> Any:
    ones = paddle.create_parameter([WIDTH], "float32", default_initializer=nn.initializer.Constant(1))
    return layer(lambda self, x: x * self.weight, weight=ones)


def attend(self: Any, x: Any) -> Any:
    q, k, v = (f(x).reshape([0, 0, 2, -1]).transpose([0, 2, 1, 3]) for f in (self.q_proj, self.k_proj, self.v_proj))
    mixed = nn.functional.softmax(paddle.matmul(q, k, transpose_y=True)) @ v
    return self.o_proj(mixed.transpose([0, 2, 1, 3]).flatten(2))


def block() -> Any:
    return layer(
        lambda self, x: x + self.mlp(self.second_norm(x + self.self_attn(self.first_norm(x)))),
        first_norm=norm(),
        second_norm=norm(),
        self_attn=layer(attend, **linears("q", "k", "v", "o")),
        mlp=layer(lambda self, x: self.down_proj(self.gate_proj(x) * self.up_proj(x)), **linears("gate", "up", "down")),
    )


def start() -> tuple[Any, Any, Any]:
    """The model, its optimiser, and a batch."""
    paddle.seed(0)
    body = layer(
        lambda self, x: self.norm(self.layers[1](self.layers[0](self.embed_tokens(x)))),
        embed_tokens=nn.Embedding(VOCABULARY, WIDTH),
        layers=nn.LayerList([block(), block()]),
        norm=norm(),
    )
    head = nn.Linear(WIDTH, VOCABULARY, bias_attr=False)
    model = layer(lambda self, x: self.lm_head(self.model(x)), model=body, lm_head=head)
    optimizer = paddle.optimizer.AdamW(1e-3, parameters=model.parameters())
    return model, optimizer, paddle.randint(VOCABULARY, shape=[BATCH, SEQ])


def loss_of(model: Any, tokens: Any, wanted: Any) -> Any:
    return -(nn.functional.log_softmax(model(tokens).astype("float32")) * wanted).sum()


def losses(exported: dict[str, Any] | None) -> list[float]:
    model, optimizer, tokens = start()
    wanted = nn.functional.one_hot(tokens, VOCABULARY)
    if exported:
        model, optimizer = exported["parallelize"](model, optimizer)
        mesh = exported["mesh"].get_mesh_with_dim("pp", 0)
        by_replica = [dist.Shard(0) if axis == "dp" else dist.Replicate() for axis in mesh.dim_names]
        tokens, wanted = (dist.shard_tensor(tensor, mesh, by_replica) for tensor in (tokens, wanted))
    found = []
    for _ in range(4):
        loss = loss_of(model, tokens, wanted)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        found.append(float(dist.unshard_dtensor(loss) if exported else loss))
    return found


def group_sharded_losses(exported: dict[str, Any]) -> list[float]:
    """Leaves the last step's bytes in `received`."""
    model, optimizer, tokens = start()
    own = tokens.split(RANKS)[dist.get_rank()].split(exported["accumulate_steps"])
    found = paddle.zeros([4])
    with stand_in_for_a_gpu():
        model, optimizer, _ = exported["parallelize"](model, optimizer)
        for step in range(4):
            received.clear()
            for rows in own:
                loss = loss_of(model, rows, nn.functional.one_hot(rows, VOCABULARY))
                loss.backward()
                found[step] += float(loss)
            optimizer.step()
            optimizer.clear_grad()
    dist.all_reduce(found)
    return list(found.numpy())


def train_layouts() -> None:
    alone = losses(None)
    dist.init_parallel_env()
    assert alone[-1] < alone[0]
    results = []
    for index, layout in enumerate(LAYOUTS):
        exported = runpy.run_path(f"layout{index}.py")
        found = group_sharded_losses(exported) if "sharding" in exported else losses(exported)
        np.testing.assert_allclose(found, alone, rtol=1e-3, err_msg=layout)
        if dist.get_rank() > 0:
            continue
        if "sharding" in exported:
            results.append(check(layout, {"bytes": bytes_error(Path(f"plan{index}.json"), received)}, {"bytes": 0.01}))
        else:
            passed(f"Paddle trains with {layout}")
    assert all(results)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train_layouts()
    else:
        with scratch_folder():
            for number, keys in enumerate(LAYOUTS):
                meshwright("export", *JOB.split(), *keys.split(), "-o", f"layout{number}.py")
                meshwright("plan", *JOB.split(), *keys.split(), "-o", f"plan{number}.json")
            on_ranks("train")
