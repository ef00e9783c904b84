"""Under the layouts that we export, a Llama-like model in Paddle has on two CPU ranks the losses that it has on one."""

import runpy
import sys
from typing import Any

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from support.checks import meshwright, passed, scratch_folder
from support.paddle_ranks import RANKS, on_ranks

WIDTH, VOCABULARY, BATCH, SEQ = 16, 32, 4, 8
JOB = f"framework=paddle gpus={RANKS} precision=fp32 batch.global={BATCH} batch.seq={SEQ} model.model_type=llama"
JOB += (
    f" model.num_hidden_layers=2 model.hidden_size={WIDTH} model.intermediate_size={WIDTH} model.num_attention_heads=2"
)
JOB += f" model.vocab_size={VOCABULARY}"
# Its CPU build has no reduce-scatter, so it cannot shard state there.
LAYOUTS = [f"parallel.tp=2 batch.micro={BATCH}", f"parallel.dp=2 batch.micro={BATCH // 2} parallel.zero=0"]


def layer(forward: Any, **parts: Any) -> Any:
    made = type("Part", (nn.Layer,), {"forward": forward})()
    for name, part in parts.items():
        setattr(made, name, part)
    return made


def linears(*names: str) -> dict[str, Any]:
    return {f"{name}_proj": nn.Linear(WIDTH, WIDTH, bias_attr=False) for name in names}


def attend(self: Any, x: Any) -> Any:
    q, k, v = (f(x).reshape([0, 0, 2, -1]).transpose([0, 2, 1, 3]) for f in (self.q_proj, self.k_proj, self.v_proj))
    mixed = nn.functional.softmax(paddle.matmul(q, k, transpose_y=True)) @ v
    return self.o_proj(mixed.transpose([0, 2, 1, 3]).flatten(2))


def block() -> Any:
    return layer(
        lambda self, x: x + self.mlp(x + self.self_attn(x)),
        self_attn=layer(attend, **linears("q", "k", "v", "o")),
        mlp=layer(lambda self, x: self.down_proj(self.gate_proj(x) * self.up_proj(x)), **linears("gate", "up", "down")),
    )


def losses(exported: dict[str, Any] | None) -> list[float]:
    paddle.seed(0)
    body = layer(
        lambda self, x: self.layers[1](self.layers[0](self.embed_tokens(x))),
        embed_tokens=nn.Embedding(VOCABULARY, WIDTH),
        layers=nn.LayerList([block(), block()]),
    )
    head = nn.Linear(WIDTH, VOCABULARY, bias_attr=False)
    model = layer(lambda self, x: self.lm_head(self.model(x)), model=body, lm_head=head)
    optimizer = paddle.optimizer.AdamW(1e-2, parameters=model.parameters())
    tokens = paddle.randint(VOCABULARY, shape=[BATCH, SEQ])
    wanted = nn.functional.one_hot(tokens, VOCABULARY)
    if exported:
        model, optimizer = exported["parallelize"](model, optimizer)
        mesh = exported["mesh"].get_mesh_with_dim("pp", 0)
        by_replica = [dist.Shard(0) if axis == "dp" else dist.Replicate() for axis in mesh.dim_names]
        tokens, wanted = (dist.shard_tensor(tensor, mesh, by_replica) for tensor in (tokens, wanted))
    found = []
    for _ in range(4):
        loss = -(nn.functional.log_softmax(model(tokens)) * wanted).sum()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        found.append(float(dist.unshard_dtensor(loss) if exported else loss))
    return found


if __name__ == "__main__":
    if len(sys.argv) > 1:
        alone = losses(None)
        dist.init_parallel_env()
        assert alone[-1] < alone[0]
        np.testing.assert_allclose(losses(runpy.run_path(sys.argv[1])), alone, rtol=1e-3)
    else:
        with scratch_folder():
            for layout in LAYOUTS:
                meshwright("export", *JOB.split(), *layout.split(), "-o", "layout.py")
                on_ranks("layout.py")
                passed(f"Paddle trains with {layout}")
