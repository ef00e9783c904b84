"""One rank of DTensor under a launcher. Rank 0 prints the time of each of the reshards that the JSON argument lists."""

import json
import sys

import torch
import torch.distributed as dist
from dtensor import time_dtensor

if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    times = [time_dtensor(mesh, src, dst, asked["shape"], asked["steps"]) for mesh, src, dst in asked["cases"]]
    if dist.get_rank() == 0:
        print(json.dumps(times))
    dist.destroy_process_group()
