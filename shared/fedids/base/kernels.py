"""A few of torch's operations from whichever library does them soonest, while flows are classified on a CPU.

Torch gives them to MKL, which leaves AVX-512 unused on AMD's processors, and then takes over twice as long as oneDNN
or NumPy. Only the rounding differs. Training is left to torch.
"""

import copy
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
"""What `torch.compile` uses. It is not public, so a later torch may lack it."""
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_ROWS = 256
"""oneDNN compiles and keeps a kernel for every shape, so rows are padded to a multiple of this."""

Module = TypeVar("Module", bound=nn.Module)


def _applies(x: Tensor) -> bool:
    return _HAS_AVX512 and torch.is_inference_mode_enabled() and x.is_cpu and x.dtype == torch.float32


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if _ONEDNN_LINEAR is None or not (_applies(x) and x.numel()):
        return functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    padded = functional.pad(rows, (0, 0, 0, lacking)) if (lacking := -len(rows) % _ROWS) else rows
    product = _ONEDNN_LINEAR(padded, weight, bias, "none", [], "")
    return product[: len(rows)].view(*x.shape[:-1], -1)


def tile(x: Tensor, times: int) -> Tensor:
    """Repeat the last dimension. If that is short, torch copies it number by number, and a product is quicker."""
    return linear(x, torch.eye(x.shape[-1]).repeat(times, 1)) if _applies(x) else x.tile(times)


def _elementwise(of_torch: Callable[[Tensor], Tensor], of_numpy: np.ufunc) -> Callable[[Tensor], Tensor]:
    return lambda x: torch.from_numpy(of_numpy(x.numpy())) if _applies(x) else of_torch(x)


sin, cos, log1p = _elementwise(torch.sin, np.sin), _elementwise(torch.cos, np.cos), _elementwise(torch.log1p, np.log1p)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def for_inference(module: Module) -> Module:
    """A copy whose `Linear` layers use `linear`."""
    copied = copy.deepcopy(module)
    for layer in copied.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
    return copied
