"""Every private name of torch that the layers use. If one is gone, they are slower but right."""

import contextlib

import torch
from torch.autograd import forward_ad

#: torch 2.3 made this public.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
is_autocast_enabled = getattr(torch._C, "_is_any_autocast_enabled", lambda: True)
outside_transforms = getattr(torch._C, "_DisableFuncTorch", contextlib.nullcontext)
_is_func_active = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def is_transform_active() -> bool:
    """Whether forward-mode differentiation or a transform of ``torch.func`` is under way."""
    return _is_func_active() or getattr(forward_ad, "_current_level", 0) >= 0
