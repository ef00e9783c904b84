"""The bytes that a saved plan moves, to set beside those of a framework's real step."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

SIZES = {"float32": 4, "int32": 4, "int64": 8, "bfloat16": 2, "float16": 2}


def ring_share(kind: str, whole: int, ranks: int) -> int:
    """What a ring delivers to one rank. A collective with a root counts whole, whichever rank that is."""
    if kind in ("recv", "broadcast", "reduce"):
        return whole
    return whole * (ranks - 1) * (2 if kind == "all_reduce" else 1) // ranks


def planned_bytes(plan: dict[str, Any]) -> Counter[str]:
    """What rank 0 receives in a step of a saved plan, by kind and type."""
    program = plan["programs"][plan["program_of_rank"][0]]

    def walk(ops: list[dict[str, Any]]) -> Counter[str]:
        received: Counter[str] = Counter()
        for op in ops:
            [(action, keys)] = op["do"].items()
            if action == "call":
                received += walk(program["routines"][keys["routine"]]["ops"])
            elif action == "exchange":
                received["recv "] += sum(transfer[2] for transfer in keys.get("receives", []))
            elif action == "collective":
                kind, ranks = keys.get("kind", "all_reduce"), len(plan["groups"][keys["group"]]["lists"][0])
                received[f"{kind} {keys['dtype']}"] += ring_share(kind, keys["count"] * SIZES[keys["dtype"]], ranks)
        return received

    return walk(program["sections"][1])


def bytes_error(plan: Path, theirs: Counter[str]) -> float:
    """Bytes of a wrong kind or type count as an error."""
    ours = planned_bytes(json.loads(plan.read_text()))
    return ((ours - theirs).total() + (theirs - ours).total()) / max(1, theirs.total())


def pinned_rounding(plan: Path) -> int:
    """What pinning adds to the host's memory, which a CPU has no need of."""
    buffers = json.loads(plan.read_text())["programs"][0]["buffers"]
    return sum(buffer["bytes"] for buffer in buffers if buffer.get("name") == "pinned_rounding")


def check(name: str, found: dict[str, float], limits: dict[str, float]) -> bool:
    within = all(abs(found[figure]) <= limit for figure, limit in limits.items())
    figures = "  ".join(f"{figure} {error:+.1%}" for figure, error in found.items())
    print(f"{'ok ' if within else 'BAD'} {figures}  {name}", flush=True)
    return within
