"""Runs PyTorch on this machine's first GPU or its CPUs, and prints each figure beside meshwright's prediction.

Usage: beside_pytorch.py kernels|llama|moe cuda|cpu FOLDER MESHWRIGHT...

It leaves in the folder what `meshwright calibrate` takes: torch-kernels.json, and a job with `measured` for each
model, with the profiler trace of a step.
"""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch_kernels import time_kernels
from torch_models import Config, Model

STEPS = 5
LEAST_SHARE_OF_EAGER = 0.5


@dataclass
class Bench:
    device: torch.device
    folder: Path
    program: list[str]

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    def ask(self, *words: str) -> str:
        done = subprocess.run([*self.program, *words], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"meshwright {words[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def drain(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def device_name(self) -> str:
        return str(torch.cuda.get_device_name(self.device)) if self.on_gpu else "cpu"

    def save_kernel_times(self, name: str, rows: list[dict[str, Any]]) -> str:
        path = self.folder / name
        head = {"meshwright_kernel_times": 1, "device": self.device_name(), "software": f"PyTorch {torch.__version__}"}
        path.write_text(json.dumps(head | {"kernels": rows}, indent=1))
        return str(path)

    def cluster(self) -> str:
        """The preset with this GPU, which `calibrate` finds by the GPU's name."""
        if not self.on_gpu:
            return "local"
        one = {"kernel": "matmul", "dtype": "bfloat16", "shape": [1, 8, 8, 8], "seconds": 1}
        path = self.save_kernel_times("device.json", [one])
        try:
            return str(json.loads(self.ask("calibrate", path, "--json"))["start"])
        except SystemExit:
            print(f"No preset has the {self.device_name()}, so the predictions are an A100's.")
            return "dgx-a100"
        finally:
            Path(path).unlink()


def compare_kernels(bench: Bench) -> bool:
    path = bench.save_kernel_times("torch-kernels.json", time_kernels(bench.device))
    print(bench.ask("calibrate", path, f"cluster={bench.cluster()}", "-o", str(bench.folder / "cluster.yaml")))
    return True


def config_of(bench: Bench, moe: bool) -> tuple[Config, int, int]:
    """With the batch and the sequence length. Either model trains in under 12 GB."""
    if not bench.on_gpu:
        return Config(2, 128, 64 if moe else 256, 4, 2, 512, 4 if moe else 0), 2, 64
    return Config(4, 2048, 1024 if moe else 8192, 16, 4, 32000, 8 if moe else 0), 2, 2048


def train_in_pytorch(bench: Bench, config: Config, batch: int, seq: int, trace: Path) -> tuple[float, int | None]:
    """The median step's seconds, and on a GPU the most bytes that the allocator reserved."""
    torch.manual_seed(0)
    with bench.device:
        model = Model(config).to(torch.bfloat16 if bench.on_gpu else torch.float32)
    # Mixed precision as DeepSpeed and meshwright do it: the optimiser steps float32 copies of the weights.
    weights = list(model.parameters())
    masters = [weight.detach().float() for weight in weights]
    optimizer = torch.optim.AdamW(masters, lr=1e-4, fused=True)

    def step() -> float:
        ids = torch.randint(config.vocabulary, (batch, seq + 1), device=bench.device)
        bench.drain()
        began = time.perf_counter()
        model(ids).backward()
        for weight, master in zip(weights, masters, strict=True):
            master.grad, weight.grad = weight.grad.float(), None
        optimizer.step()
        optimizer.zero_grad()
        torch._foreach_copy_([weight.data for weight in weights], masters)
        bench.drain()
        return time.perf_counter() - began

    seconds = statistics.median([step() for _ in range(2 + STEPS)][2:])
    peak = torch.cuda.max_memory_reserved() if bench.on_gpu else None
    with torch.profiler.profile(record_shapes=True) as profiler:
        step()
    profiler.export_chrome_trace(str(trace))
    return seconds, peak


def compare_step(bench: Bench, name: str) -> bool:
    config, batch, seq = config_of(bench, name == "moe")
    seconds, peak = train_in_pytorch(bench, config, batch, seq, bench.folder / f"{name}-trace.json.gz")
    if bench.on_gpu:
        torch.cuda.empty_cache()
    job = {
        "kind": "train",
        "model": config.hugging_face(),
        "cluster": bench.cluster(),
        "precision": "bf16" if bench.on_gpu else "fp32",
        "batch": {"global": batch, "micro": batch, "seq": seq},
        "framework": "deepspeed",
        "measured": {"time": seconds} | ({"peak": peak} if peak else {}),
    }
    path = bench.folder / f"{name}.json"
    path.write_text(json.dumps(job, indent=1))
    predicted = json.loads(bench.ask("sim", str(path), "--no-store", "--json"))
    print(f"{name}, {batch} x {seq} tokens, on {bench.device_name()}; the job is {path}")
    print(f"PyTorch eager  {1e3 * seconds:9.1f} ms, predicted {1e3 * predicted['time_s']:9.1f} ms")
    reserved = f"{peak / 2**30:9.2f} GiB" if peak else "not told on CPUs"
    print(f"its peak       {reserved}, predicted {predicted['peak_bytes'] / 2**30:.2f} GiB")

    how = ["--backend", bench.device.type, "--compute", "real", "--iters", str(STEPS), "--no-store", "--json"]
    ours = json.loads(bench.ask("run", str(path), "framework=meshwright", *how))
    share = seconds / ours["time_s"]
    print(f"meshwright     {1e3 * ours['time_s']:9.1f} ms, which is {share:.0%} of PyTorch eager's speed")
    return not bench.on_gpu or share >= LEAST_SHARE_OF_EAGER


def main(part: str, device: str, folder: str, *program: str) -> int:
    if device == "cuda" and not torch.cuda.is_available():
        print(f"Left out: PyTorch {torch.__version__} sees no GPU.")
        return 0
    bench = Bench(torch.device(device), Path(folder), list(program))
    if compare_kernels(bench) if part == "kernels" else compare_step(bench, part):
        return 0
    print(f"That is SHORT of {LEAST_SHARE_OF_EAGER:.0%}.")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 4 else __doc__)
