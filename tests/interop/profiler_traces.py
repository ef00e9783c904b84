"""Trains on CPU ranks under PyTorch's profiler, plants one fault at a time, and checks that meshwright names it."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from support.checks import passed, scratch_folder
from torch import nn

RANKS, SLOW_RANK = 2, 1
LAYERS, WIDTH, HEADS, VOCABULARY, SEQUENCE, MICRO = 2, 128, 4, 512, 64, 4
STEPS = 4
EXTRA_BYTES = 128 << 20
FAULTS = ("healthy", "slow-rank", "slow-loader", "extra-all-reduce")
JOB = {
    "model": {
        "model_type": "gpt2",
        "n_layer": LAYERS,
        "n_embd": WIDTH,
        "n_head": HEADS,
        "n_positions": SEQUENCE,
        "vocab_size": VOCABULARY,
    },
    "cluster": "local",
    "framework": "meshwright",
    "precision": "fp32",
    "batch": {"global": RANKS * MICRO, "micro": MICRO, "seq": SEQUENCE},
    "parallel": {"dp": RANKS},
}


def language_model() -> nn.Module:
    blocks = [nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0.0, batch_first=True) for _ in range(LAYERS)]
    embedding, head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)
    head.weight = embedding.weight
    return nn.Sequential(embedding, *blocks, head)


class Tokens:
    def __init__(self, seconds_a_batch: float) -> None:
        self.delay = seconds_a_batch / MICRO

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> Any:
        time.sleep(self.delay)
        return torch.randint(VOCABULARY, (SEQUENCE,))


def profile(rank: int, fault: str, usual_step: float) -> float:
    """Writes this rank's trace, and returns a step's time. A fault lasts several usual steps, to stand out of noise."""
    model = nn.parallel.DistributedDataParallel(language_model())
    optimizer = torch.optim.AdamW(model.parameters())
    batches = iter(torch.utils.data.DataLoader(Tokens(3 * usual_step * (fault == "slow-loader")), batch_size=MICRO))
    extra, square = torch.zeros(EXTRA_BYTES // 4), torch.rand(512, 512)
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=0, warmup=2, active=STEPS, repeat=1),
        on_trace_ready=torch.profiler.tensorboard_trace_handler(fault, use_gzip=rank == 0),
        record_shapes=True,
    ) as profiler:
        times = []
        for _ in range(2 + STEPS):
            began = time.perf_counter()
            tokens = next(batches)
            while fault == "slow-rank" and rank == SLOW_RANK and time.perf_counter() < began + 3 * usual_step:
                square @ square
            F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
            if fault == "extra-all-reduce":
                dist.all_reduce(extra)
            optimizer.step()
            optimizer.zero_grad()
            times.append(time.perf_counter() - began)
            profiler.step()
    return sum(times[2:]) / STEPS


def train(rank: int, meeting: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=RANKS)
    usual_step = profile(rank, FAULTS[0], 0)
    for fault in FAULTS[1:]:
        profile(rank, fault, usual_step)
    if rank == 0:
        Path("usual_step").write_text(str(usual_step))
    dist.destroy_process_group()


def ask(*words: str, status: int = 0) -> Any:
    done = subprocess.run(["meshwright", *words, "--json", "--db", "runs.db"], stdout=subprocess.PIPE, check=False)
    assert done.returncode == status, (words, done.returncode, done.stdout)
    return json.loads(done.stdout)


def check_walk(answer: Any, blamed: str, words: str) -> None:
    walk = answer["walk"]
    assert abs(sum(part["change_s"] for part in walk["parts"]) - (answer["second_s"] - answer["first_s"])) < 1e-9
    assert walk["blamed"].endswith(blamed) and words in answer["cause"], answer["cause"]


def check() -> None:
    reports = {fault: ask("import", fault, "--label", fault) for fault in FAULTS}
    healthy, timed = reports["healthy"], float(Path("usual_step").read_text())
    assert healthy["ranks"] == RANKS and abs(healthy["time_s"] / timed - 1) < 0.3, (healthy["time_s"], timed)
    passed(f"a step takes {healthy['time_s']:.3f} s in the trace, and {timed:.3f} s by the script's own clock")

    assert reports["slow-rank"]["slow_rank"] == SLOW_RANK
    for fault, words in (("slow-rank", "rank 1"), ("slow-loader", "data loader"), ("extra-all-reduce", "all_reduce")):
        assert words in reports[fault]["findings"][0], reports[fault]["findings"]
        passed(f"{fault}, from the trace alone: {reports[fault]['findings'][0]}")

    Path("job.json").write_text(json.dumps(JOB))
    for fault, blamed, words in (
        ("slow-rank", "stragglers", "rank 1"),
        ("slow-loader", "data loading", "data loading"),
        ("extra-all-reduce", "all_reduce", "extra"),
    ):
        predicted = ask("compare", fault, "--job", "job.json")
        check_walk(predicted, blamed, words)
        passed(f"{fault}, against the prediction: {predicted['cause']}")
        check_walk(ask("compare", "healthy", fault), blamed, words)
        (verdict,) = ask("regress", fault, "--baseline", "healthy", status=1)["verdicts"]
        assert words in verdict["note"], verdict
        passed(f"{fault}, against the healthy run: {verdict['note']}")


if __name__ == "__main__":
    with scratch_folder():
        mp.spawn(train, args=(Path("meeting").resolve().as_uri(),), nprocs=RANKS)
        check()
