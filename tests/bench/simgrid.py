"""Times one flows job in meshwright and in SimGrid, each as a whole process, and compares their answers."""

import json
import random
import subprocess
import sys
import time

HOSTS = 96


def finish_times(command: list[str], job: str) -> tuple[list[float], float]:
    began = time.perf_counter()
    output = subprocess.run(command, input=job, capture_output=True, text=True, check=True).stdout
    return json.loads(output)["finish_s"], time.perf_counter() - began


def main(meshwright: str, simgrid: str) -> None:
    sizes = random.Random(1)
    flows = [
        {"src": src, "dst": dst, "bytes": sizes.randint(10**6, 8 * 10**6), "start": 0}
        for src in range(HOSTS)
        for dst in range(HOSTS)
        if src != dst
    ]
    job = json.dumps({"kind": "flows", "cluster": {"preset": "ideal", "nic": {"bandwidth": 50e9}}, "flows": flows})
    ours, our_seconds = finish_times([meshwright, "sim", "-", "--no-store", "--json"], job)
    theirs, their_seconds = finish_times([simgrid], job)
    worst = max(abs(a / b - 1) for a, b in zip(ours, theirs, strict=True))
    print(f"{len(flows):,} flows at once: meshwright {our_seconds:.2f} s, SimGrid {their_seconds:.1f} s")
    print(f"SimGrid's time over ours: {their_seconds / our_seconds:.0f} (at least 50)")
    print(f"largest difference in a flow's finish time: {worst:.4%} (at most 1%)")


if __name__ == "__main__":
    main(*sys.argv[1:])
