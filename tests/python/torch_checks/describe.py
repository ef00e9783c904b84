"""describe against what PyTorch counts of real runs, and its split in a real pipeline."""

# The linter has neither pytest nor PyTorch.
# mypy: allow-untyped-decorators, allow-subclassing-any

import warnings
from typing import Any

import meshwright as mw
import meshwright.torch as mwt
import torch
import torch.distributed as dist
import transformers
from ranks import on_ranks, passed
from torch import Tensor, nn
from torch.distributed.pipelining import ScheduleGPipe, pipeline
from torch.utils.flop_counter import FlopCounterMode

WIDTH = 64


class DiTBlock(nn.Module):
    """Adaptive layer norm with gates, as in Peebles and Xie's diffusion transformer."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, elementwise_affine=False)
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH))
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, 6 * WIDTH))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition)[:, None].chunk(6, -1)
        h = self.norm(x) * (1 + scale) + shift
        x = x + gate * self.attention(h, h, h, need_weights=False)[0]
        return x + mlp_gate * self.mlp(self.norm(x) * (1 + mlp_scale) + mlp_shift)


class DiT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(4, WIDTH, 2, 2)
        self.positions = nn.Parameter(torch.zeros(1, 64, WIDTH), requires_grad=False)
        self.time = nn.Sequential(nn.Linear(32, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.labels = nn.Embedding(10, WIDTH)
        self.blocks = nn.ModuleList(DiTBlock() for _ in range(4))
        self.final = nn.Linear(WIDTH, 16)

    def forward(self, latents: Tensor, times: Tensor, labels: Tensor) -> Any:
        x = self.patches(latents).flatten(2).transpose(1, 2) + self.positions
        condition = self.time(torch.sin(times[:, None] * torch.arange(32))) + self.labels(labels)
        for block in self.blocks:
            x = block(x, condition)
        return self.final(x)


def vit() -> Any:
    torch.manual_seed(0)
    sizes: dict[str, Any] = {
        "hidden_size": WIDTH,
        "num_hidden_layers": 6,
        "num_attention_heads": 4,
        "intermediate_size": 256,
    }
    return transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, image_size=32, patch_size=4))


def counted(module: nn.Module, inputs: dict[str, Any]) -> tuple[int, int]:
    """FLOPs and saved bytes of a real forward and backward pass."""
    weights = {tensor.untyped_storage().data_ptr() for tensor in (*module.parameters(), *module.buffers())}
    saved = {}

    def save(tensor: Tensor) -> Tensor:
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            saved[storage.data_ptr()] = storage
        return tensor

    with FlopCounterMode(display=False) as counter:
        with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
            result = module(**inputs)
        result = result if isinstance(result, Tensor) else result.logits if result.loss is None else result.loss
        result.backward(torch.ones_like(result))
    return counter.get_total_flops(), sum(storage.nbytes() for storage in saved.values())


def counts_are_pytorchs() -> None:
    tokens = torch.randint(0, 100, (2, 48))
    t5 = transformers.T5Config(
        vocab_size=100, d_model=WIDTH, d_kv=16, d_ff=128, num_layers=3, num_heads=4, decoder_start_token_id=0
    )
    llama = transformers.LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=96,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=100,
    )
    cases: list[tuple[Any, dict[str, Any], str]] = [
        (vit(), {"pixel_values": torch.randn(2, 3, 32, 32)}, ""),
        (
            DiT(),
            {"latents": torch.randn(2, 4, 16, 16), "times": torch.rand(2), "labels": torch.tensor([1, 2])},
            "labels",
        ),
        (
            transformers.T5ForConditionalGeneration(t5),
            {"input_ids": tokens, "labels": tokens[:, :20].clone()},
            "encoder.",
        ),
        (
            transformers.LlamaForCausalLM(llama),
            {"input_ids": tokens, "labels": tokens, "use_cache": False},
            "model.rotary_emb",
        ),
    ]
    for module, inputs, shared in cases:
        described = mwt.describe(module.train(), **inputs)
        flops, saved = counted(module, inputs)
        assert described.parameters == sum(each.numel() for each in module.parameters())
        assert abs(described.flops / flops - 1) < 0.02 and abs(described.saved_bytes / saved - 1) < 0.02, (
            described,
            flops,
            saved,
        )
        assert not shared or any(name.startswith(shared) for name in described.shared_outputs), described.shared_outputs
        planned = mw.plan(model=described, parallel={"pp": 3}, batch={"micro": 2}, pipeline={"split_spec": "balanced"})
        assert planned.parameters == described.parameters and bool(planned.globals) == bool(shared), planned
        passed(
            f"{described.name}: of PyTorch's counts, {described.flops / flops:.4f} of the FLOPs "
            f"and {described.saved_bytes / saved:.4f} of the saved bytes"
        )


def llama_8b_steps_like_its_family() -> None:
    config = transformers.LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=32,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        max_position_embeddings=8192,
    )
    with torch.device("meta"):
        module = transformers.LlamaForCausalLM(config)
    tokens = torch.zeros(1, 4096, dtype=torch.long)
    described = mwt.describe(module, tokens, labels=tokens, use_cache=False, dtype=torch.bfloat16)
    assert described.parameters == 8_030_261_248
    settings: list[tuple[str, int, dict[str, Any]]] = [
        ("dgx-h100", 1, {}),
        ("dgx-a100", 2, {}),
        ("dgx-h100", 1, {"compile": True}),
        ("dgx-h100", 1, {"precision": "fp8"}),
        ("dgx-h100", 2, {"recompute": "full"}),
    ]
    for framework, zero in (("fsdp", 3), ("torchtitan", 3), ("deepspeed", 3), ("megatron-core", 1)):
        ratios = []
        for cluster, micro, keys in settings:
            batch = {"global": 32, "micro": micro, "seq": 4096}
            job = {"framework": framework, "cluster": cluster, "batch": batch, "parallel": {"dp": 8, "zero": zero}}
            ratios.append(mw.sim(job, model=described, **keys).time_s / mw.sim(job, model="llama-3-8b", **keys).time_s)
        figure = f"Llama 3 8B under {framework}, over its family's step: {', '.join(f'{each:.2f}' for each in ratios)}"
        assert all(abs(ratio - 1) < 0.1 for ratio in ratios), figure
        passed(figure)
    found = mw.search(model=described, gpus=16, batch={"global": 64}, framework="fsdp", top=1).best[0]
    assert mw.sim(found.job).time_s == found.time_s
    passed(f"a search of the described Llama finds {found.name}")


def hidden_matmuls_are_counted() -> None:
    batch, steps, experts, inner = 4, 10, 8, 96
    with torch.inference_mode():
        lstm = mwt.describe(nn.LSTM(WIDTH, WIDTH, batch_first=True), torch.ones(batch, steps, WIDTH))
    assert lstm.forward_flops == 2 * batch * steps * 8 * WIDTH**2 and lstm.flops > 2 * lstm.forward_flops, lstm
    sizes: dict[str, Any] = {"hidden_size": WIDTH, "intermediate_size": inner, "num_local_experts": experts}
    config = transformers.MixtralConfig(**sizes, num_hidden_layers=1, num_attention_heads=8, vocab_size=100)
    tokens = torch.zeros(batch, steps, dtype=torch.long)
    moe = mwt.describe(transformers.MixtralForCausalLM(config), tokens, dtype=torch.bfloat16)
    kernels = [
        kernel for layer in moe.layers for kernel in layer.forward + layer.backward_input + layer.backward_weight
    ]
    grouped = sum(kernel.flops for kernel in kernels if "grouped" in kernel.name)
    assert grouped == 6 * batch * steps * config.num_experts_per_tok * 3 * WIDTH * inner, grouped
    passed("an LSTM's and an MoE's matmuls have their closed forms")


def what_cannot_be_traced_is_named() -> None:
    class Branching(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            return x if x.sum() > 0 else -x

    module = nn.Sequential(nn.Linear(4, 4), nn.Sequential(Branching()))
    try:
        mwt.describe(module, torch.ones(2, 4))
    except mw.InputError as error:
        assert error.key == "1.0", error
    else:
        raise AssertionError("a branch on values was traced")
    assert module(torch.ones(2, 4)).shape == (2, 4) and type(module[0].weight) is nn.Parameter
    passed("a branch on values is refused by its module's name")


class Logits(nn.Module):
    """The ViT's own modules, without the expanded mask that it makes under torch.export, which Gloo cannot send."""

    def __init__(self) -> None:
        super().__init__()
        model = vit()
        self.embeddings = model.vit.embeddings
        self.blocks = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
        self.norm, self.classifier = model.vit.layernorm, model.classifier

    def forward(self, images: Tensor) -> Any:
        x = self.embeddings(images).contiguous()
        for block in self.blocks:
            x = block(x)
        return self.classifier(self.norm(x)[:, 0])


def pytorch_pipelines_the_vit() -> None:
    module, images = Logits(), torch.randn(8, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    expected = module(images)
    split = mwt.describe(module, images[:2]).split_spec(3)
    pipe = pipeline(module, (images[:2],), split_spec=split)
    assert pipe.num_stages == 3
    schedule = ScheduleGPipe(pipe.build_stage(dist.get_rank(), torch.device("cpu")), 4)
    result = schedule.step(images) if dist.get_rank() == 0 else schedule.step()
    if dist.get_rank() == 2:
        torch.testing.assert_close(result, expected)
    passed(f"PyTorch pipelines the ViT at {list(split)}, with equal logits")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    on_ranks(3, pytorch_pipelines_the_vit)
    counts_are_pytorchs()
    hidden_matmuls_are_counted()
    what_cannot_be_traced_is_named()
    llama_8b_steps_like_its_family()
