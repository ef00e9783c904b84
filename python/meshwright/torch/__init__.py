"""meshwright for PyTorch: describe any `nn.Module`, and move live DTensors between layouts."""

from meshwright.torch._describe import Description, describe
from meshwright.torch._trace import Kernel, Layer
from meshwright.torch._transfer import Transfer, redistribute

__all__ = ["Description", "Kernel", "Layer", "Transfer", "describe", "redistribute"]
