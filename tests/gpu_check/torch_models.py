"""A Llama or a Mixtral in plain eager PyTorch, with no fused kernel but attention, as transformers runs them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

EXPERTS_PER_TOKEN = 2


@dataclass
class Config:
    layers: int
    hidden: int
    inner: int
    heads: int
    key_heads: int
    vocabulary: int
    experts: int

    def hugging_face(self) -> dict[str, Any]:
        routed = {"num_local_experts": self.experts, "num_experts_per_tok": EXPERTS_PER_TOKEN} if self.experts else {}
        return {
            "model_type": "mixtral" if self.experts else "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.inner,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "vocab_size": self.vocabulary,
            "tie_word_embeddings": False,
            **routed,
        }


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def normalize(x: Tensor, gain: Tensor) -> Tensor:
    wide = x.float()
    return gain * (wide * wide.square().mean(-1, keepdim=True).add(1e-5).rsqrt()).to(x.dtype)


def rotate(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cosine + torch.cat((-high, low), -1) * sine


class Mlp(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate, self.up = linear(config.hidden, config.inner), linear(config.hidden, config.inner)
        self.down = linear(config.inner, config.hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Moe(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.router = linear(config.hidden, config.experts)
        self.experts = nn.ModuleList(Mlp(config) for _ in range(config.experts))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        logits, chosen = self.router(rows).float().topk(EXPERTS_PER_TOKEN)
        shares = logits.softmax(-1).to(x.dtype)
        y = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            row, place = torch.where(chosen == number)
            y.index_add_(0, row, expert(rows[row]) * shares[row, place, None])
        return y.view_as(x)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.width = config.hidden // config.heads
        counts = (config.heads, config.key_heads, config.key_heads)
        self.projections = nn.ModuleList(linear(config.hidden, count * self.width) for count in counts)
        self.output = linear(config.hidden, config.hidden)
        self.feed_forward = Moe(config) if config.experts else Mlp(config)
        self.gains = nn.ParameterList(torch.ones(config.hidden) for _ in range(2))

    def forward(self, x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
        normed = normalize(x, self.gains[0])
        q, k, v = (project(normed).unflatten(-1, (-1, self.width)).transpose(1, 2) for project in self.projections)
        q, k = rotate(q, cosine, sine), rotate(k, cosine, sine)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.feed_forward(normalize(x, self.gains[1]))


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.width = config.hidden // config.heads
        self.embedding = nn.Embedding(config.vocabulary, config.hidden)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.gain = nn.Parameter(torch.ones(config.hidden))
        self.head = linear(config.hidden, config.vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        x = self.embedding(ids[:, :-1])
        frequencies = 1e4 ** -(torch.arange(0, self.width, 2, device=x.device) / self.width)
        angles = torch.outer(torch.arange(x.shape[1], device=x.device), frequencies).repeat(1, 2)
        cosine, sine = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for block in self.blocks:
            x = block(x, cosine, sine)
        logits = self.head(normalize(x, self.gain)).float()
        return functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
