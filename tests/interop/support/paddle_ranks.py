"""Runs the main script again on two of Paddle's CPU ranks, with a task as its argument."""

import os
import subprocess
import sys

from support.checks import free_port

RANKS = 2


def on_ranks(task: str) -> None:
    endpoints = [f"127.0.0.1:{free_port()}" for _ in range(RANKS)]
    shared = {
        "PADDLE_TRAINERS_NUM": str(RANKS),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_MASTER": endpoints[0],
        "PADDLE_DISTRI_BACKEND": "gloo",
        "GLOO_SOCKET_IFNAME": "lo",
        "GLOG_minloglevel": "2",
    }
    ranks = [
        subprocess.Popen(
            [sys.executable, sys.modules["__main__"].__file__ or "", task],
            env=os.environ | shared | {"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": endpoints[rank]},
        )
        for rank in range(RANKS)
    ]
    try:
        for rank in ranks:
            assert rank.wait(timeout=300) == 0, f"a rank failed to {task}"
    finally:
        for rank in ranks:
            rank.kill()
