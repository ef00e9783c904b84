"""PyTorch loads the schedules that we export, and training by them gives the gradients of the unsplit model."""

import copy
import os
import subprocess
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from support.checks import passed, scratch_folder
from torch.distributed.pipelining import PipelineStage
from torch.distributed.pipelining.schedules import _PipelineScheduleRuntime

RANKS, MICROBATCHES, ROWS, WIDTH = 3, 6, 2, 8
SCHEDULES = ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipev", "auto"]


def export(schedule: str) -> None:
    job = ["model=llama-3.2-1b", f"parallel.pp={RANKS}", f"batch.global={MICROBATCHES}"]
    command = ["meshwright", "export", *job, f"pipeline.schedule={schedule}", "--to", "pytorch-csv"]
    subprocess.run([*command, "-o", f"{schedule}.csv"], check=True, stdout=subprocess.DEVNULL)


def stages_by_rank(path: Path) -> list[list[int]]:
    rows = [line.split(",") for line in path.read_text().splitlines()]
    return [sorted({int(cell.split("F")[0]) for cell in row if "F" in cell}) for row in rows]


def train_by(path: Path, rank: int) -> None:
    held = stages_by_rank(path)
    count = sum(map(len, held))
    torch.manual_seed(0)
    whole = torch.nn.Sequential(
        *(torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(count))
    )
    parts = {stage: copy.deepcopy(whole[stage]) for stage in held[rank]}
    inputs, targets = torch.randn(2, MICROBATCHES * ROWS, WIDTH)
    loss = torch.nn.MSELoss(reduction="sum")
    loss(whole(inputs), targets).backward()

    stages = [PipelineStage(part, stage, count, torch.device("cpu")) for stage, part in parts.items()]
    schedule = _PipelineScheduleRuntime(stages, MICROBATCHES, loss_fn=loss, scale_grads=False)
    schedule._load_csv(str(path))
    schedule.step(*([inputs] if 0 in parts else []), target=targets if count - 1 in parts else None)
    for stage, part in parts.items():
        for ours, theirs in zip(part.parameters(), whole[stage].parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad)


def run_rank(rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{Path.cwd()}/meet", rank=rank, world_size=RANKS)
    for schedule in SCHEDULES:
        train_by(Path(f"{schedule}.csv"), rank)
        dist.barrier()
        if rank == 0:
            passed(f"PyTorch {torch.__version__} trains by our {schedule}")
    dist.destroy_process_group()


if __name__ == "__main__":
    with scratch_folder():
        for name in SCHEDULES:
            export(name)
        mp.start_processes(run_rank, nprocs=RANKS, start_method="fork")
