"""torchtitan.train, on CPU ranks. It has no device to monitor there, and FlexAttention has no backward pass."""

from importlib import import_module
from typing import Any
from unittest.mock import MagicMock

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule


def attend(self: Any, q_BLNH: Tensor, k_BLNH: Tensor, v_BLNH: Tensor, **_: Any) -> Tensor:
    q, k, v = (tensor.transpose(1, 2) for tensor in (q_BLNH, k_BLNH, v_BLNH))
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2)


def load() -> Any:
    """Returns its main function."""
    device = MagicMock(**{"device_count.return_value": 1, "get_device_name.return_value": "CPU"})
    device.get_device_properties().total_memory, device.memory_stats = 2**30, lambda _: {}
    vars(import_module("torchtitan.tools.utils")).update(device_type="cpu", device_module=device)
    import_module("torchtitan.distributed.utils").set_pg_timeouts = lambda **_: None  # type: ignore[attr-defined]
    divide = FSDPModule.set_gradient_divide_factor
    FSDPModule.set_gradient_divide_factor = lambda unit, by: (  # Gloo cannot multiply as it sums
        divide(unit, by),
        unit.set_force_sum_reduction_for_comms(True),
    )
    common = import_module("torchtitan.models.common")
    common.FlexAttention.forward, common.decoder.Decoder.get_attention_masks = attend, lambda _, positions: None
    return import_module("torchtitan.train").main
