"""Every private name of torch that the layers use."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch.autograd import forward_ad

F = TypeVar("F", bound=Callable)

#: torch 2.3 made this public.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
#: torch 2.7 added this.
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: True)
is_autocast_enabled = getattr(torch._C, "_is_any_autocast_enabled", lambda: True)
outside_transforms = getattr(torch._C, "_DisableFuncTorch", contextlib.nullcontext)
_is_func_active = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def is_transform_active() -> bool:
    """Whether forward-mode differentiation or a transform of ``torch.func`` is under way."""
    return _is_func_active() or getattr(forward_ad, "_current_level", 0) >= 0


def compiles_for_this_process() -> bool:
    """Whether ``torch.compile`` is tracing. An exported graph has to run without our operators."""
    return is_compiling() and not _is_exporting() and not is_transform_active()


def constant_result(function: F) -> F:
    """Does what ``torch.compiler.assume_constant_result`` does, which takes seconds to import."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@contextlib.contextmanager
def outside_tracing() -> Iterator[None]:
    """What is computed here enters a traced graph as a constant."""
    state = torch._C._get_tracing_state()
    if state is not None:  # Inside an operator torch refuses to set it, even to None.
        torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        if state is not None:
            torch._C._set_tracing_state(state)  # type: ignore[attr-defined]
