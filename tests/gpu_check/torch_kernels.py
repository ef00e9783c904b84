"""Times PyTorch's matmuls, grouped matmuls and fused attention over the shapes that training uses."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

Row = dict[str, Any]

# Tokens, inputs, outputs: Llama-3-8B's projections, 70B's at tp 8, 405B's at tp 8, and a small model's.
LINEARS = [
    (8192, 4096, 6144),
    (8192, 4096, 28672),
    (8192, 14336, 4096),
    (8192, 8192, 1280),
    (8192, 1024, 8192),
    (8192, 3584, 8192),
    (4096, 16384, 13312),
    (2048, 1024, 4096),
]
# Experts on a GPU, tokens for each, inputs, outputs: DeepSeek-V3, Qwen3-30B-A3B and Mixtral.
EXPERTS = [(4, 8192, 7168, 4096), (16, 2048, 2048, 1536), (16, 512, 768, 2048), (2, 4096, 4096, 28672)]
# Samples, heads, key heads, sequence length, head width.
ATTENTION = [
    (4, 32, 8, 2048, 128),
    (1, 32, 8, 8192, 128),
    (1, 8, 1, 8192, 128),
    (1, 8, 1, 32768, 128),
    (4, 16, 16, 2048, 64),
]
# On CPUs the check is only being tried, with all long sides this much shorter.
CPU_SHRINK = 32


class Timer:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.on_gpu = device.type == "cuda"
        self.dtype = torch.bfloat16 if self.on_gpu else torch.float32

    def sized(self, *sides: int) -> list[int]:
        return [side if self.on_gpu else side // CPU_SHRINK for side in sides]

    # Zeros would read fast: a GPU draws less power on them, and so clocks higher.
    def random(self, *shape: int) -> torch.Tensor:
        return torch.randn(*shape, device=self.device, dtype=self.dtype)

    def seconds_of_run(self, work: Callable[[], object], calls: int) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            work()
        if self.on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls

    def seconds(self, work: Callable[[], object]) -> float:
        """Runs are long enough for a GPU's clock to settle under load."""
        self.seconds_of_run(work, 2)
        calls = max(3, int((0.05 if self.on_gpu else 0.002) / self.seconds_of_run(work, 2)))
        return statistics.median(self.seconds_of_run(work, calls) for _ in range(3))

    def row(self, kernel: str, shape: list[int], seconds: float, **more: str) -> Row:
        dtype = str(self.dtype).removeprefix("torch.")
        return {"kernel": kernel, "dtype": dtype, "shape": shape, "seconds": seconds, **more}


def matmuls(timer: Timer) -> Iterator[Row]:
    for sides in LINEARS:
        tokens, inputs, outputs = timer.sized(*sides)
        x, weight, dy = timer.random(tokens, inputs), timer.random(outputs, inputs), timer.random(tokens, outputs)
        for a, b in ((x, weight.T), (dy, weight), (dy.T, x)):
            yield timer.row("matmul", [1, a.shape[0], b.shape[1], a.shape[1]], timer.seconds(partial(torch.mm, a, b)))


def one_by_one(x: torch.Tensor, weights: torch.Tensor) -> list[torch.Tensor]:
    return [rows @ weight for rows, weight in zip(x.chunk(len(weights)), weights, strict=True)]


def grouped_matmuls(timer: Timer) -> Iterator[Row]:
    for experts, *sides in EXPERTS:
        tokens, inputs, outputs = timer.sized(*sides)
        x, weights = timer.random(experts * tokens, inputs), timer.random(experts, outputs, inputs).transpose(1, 2)
        ends = torch.arange(1, experts + 1, device=timer.device, dtype=torch.int32) * tokens
        try:
            seconds, library = timer.seconds(partial(torch._grouped_mm, x, weights, offs=ends)), "grouped_mm"
        except (AttributeError, RuntimeError):  # an older PyTorch, or a GPU that it has no such kernel for
            seconds, library = timer.seconds(partial(one_by_one, x, weights)), "one mm an expert"
        yield timer.row("grouped_matmul", [experts, tokens, outputs, inputs], seconds, library=library)


def attention(timer: Timer) -> Iterator[Row]:
    """With the fastest fused kernel: a framework's profile says how much slower the one that it uses is."""
    for samples, heads, key_heads, length, width in ATTENTION:
        (seq,) = timer.sized(length)
        inputs = [
            timer.random(samples, seq, n, width).transpose(1, 2).requires_grad_() for n in (heads, key_heads, key_heads)
        ]
        forward = partial(scaled_dot_product_attention, *inputs, is_causal=True, enable_gqa=True)
        times: dict[str, list[tuple[float, str]]] = {"attention": [], "attention_backward": []}
        for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
            try:
                with warnings.catch_warnings(), sdpa_kernel(backend):
                    warnings.simplefilter("ignore")
                    out = forward()
                    backward = partial(torch.autograd.grad, out, inputs, torch.randn_like(out), retain_graph=True)
                    for kernel, work in zip(times, (forward, backward), strict=True):
                        times[kernel].append((timer.seconds(work), backend.name.lower()))
            except RuntimeError:  # the library lacks this device or shape
                continue
        for kernel, found in times.items():
            if found:
                yield timer.row(kernel, [samples * heads, seq, seq, width], min(found)[0], library=min(found)[1])
            else:
                print(f"PyTorch has no fused {kernel} here for {heads} heads of {width} and {seq} tokens.")


def time_kernels(device: torch.device) -> list[Row]:
    timer = Timer(device)
    return [*matmuls(timer), *grouped_matmuls(timer), *attention(timer)]
