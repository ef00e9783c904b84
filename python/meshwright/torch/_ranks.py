"""How the ranks of a process group come to one answer, or to one exception."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from meshwright._errors import InputError, RunError

Value = TypeVar("Value")


def whole_group(group: Any) -> Any:
    if not dist.is_available() or not dist.is_initialized():
        raise InputError.at("group", "call torch.distributed.init_process_group first")
    if dist.get_rank(group) < 0:
        raise InputError.at("group", "this rank is not in it; only its members call")
    return dist.group.WORLD if group is None else group


def uses_gloo(group: Any, device_type: str) -> bool:
    """A group may have a back end for each type of device."""
    return f"{device_type}:gloo" in str(dist.get_backend_config(group)).split(",")


def gathered(work: Callable[[], Value], group: Any) -> list[Value]:
    """Every rank's result. If the work fails on any, all raise the first one's error."""
    own: tuple[Any, ...]
    failure = None
    try:
        own = (work(),)
    except Exception as error:
        failure = error
        bad_input = isinstance(error, InputError)
        own = (bad_input, str(error) if bad_input else f"{type(error).__name__}: {error}", getattr(error, "key", None))
    answers: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(answers, own, group)
    for rank, answer in enumerate(answers):
        if len(answer) > 1:
            bad_input, message, key = answer
            message = f"{message} (on rank {rank})"
            raise (InputError(message, key) if bad_input else RunError(message)) from failure
    return [answer[0] for answer in answers]


def all_have(number: int, group: Any) -> bool:
    """Whether every rank has this number, and it is positive. It costs one small all-reduce."""
    device = "cpu" if "cpu:" in str(dist.get_backend_config(group)) else torch.accelerator.current_accelerator()
    extremes = torch.tensor([number, -number], device=device)
    dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
    most, least = extremes.tolist()
    return bool(most == -least and most > 0)
