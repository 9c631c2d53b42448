"""Caches transformed filters for as long as their weights stay the same."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .expanded_conv import ExpandedConv
from .library import has_kernels, is_gpu, kernels, needs_gradient

T = TypeVar("T")
#: With fewer terms than this, expanding a weight again takes no longer than comparing it.
_FEW_TERMS = 1 << 20


class FilterCache:
    """Compares the weights' values with a copy on every call, so it cannot go stale.

    Version counters would miss an EMA swap, because that writes through ``.data``. On a GPU
    the device makes the comparison, so that the host never waits for its result.
    Copies and pickles of a layer start empty.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._state: tuple[list[Tensor | None], dict] = [], {}

    def __reduce__(self) -> tuple:
        return FilterCache, ()

    def get(
        self, build: Callable[..., T], key: Hashable, weight: Tensor, *others: Tensor | None
    ) -> T:
        """Returns ``build(weight, *others)``. Whatever else that depends on must be in ``key``."""
        if not has_kernels(weight) or is_gpu(weight):
            return build(weight, *others)
        weights = [weight, *others]
        if needs_gradient(*weights):
            self.clear()
            return build(*weights)
        copies, results = self._state
        if not kernels().same_bytes(copies, weights):
            with torch.inference_mode(False):
                copies = [None if w is None else w.detach().clone() for w in weights]
            self._state = copies, (results := {})
        key = key, torch.is_inference_mode_enabled()  # Autograd refuses that mode's tensors.
        result = results.get(key)
        if result is None:
            result = results[key] = build(*copies)  # A view of a weight could change later.
        return result

    def kept(self, form: ExpandedConv, weight: Tensor, dtype: torch.dtype) -> Sequence[Tensor]:
        """Returns the memory in which a GPU keeps this form's filters, if that is worth it."""
        results, (outputs, inputs, _) = self._state[1], weight.shape
        kept = results.get((form, outputs, inputs), ())
        if kept or form.terms * outputs * inputs < _FEW_TERMS:
            return kept
        device = weight.device
        # The kernels use it only on the default stream, where no graph can be captured.
        if weight.is_cpu or torch.cuda.current_stream(device) == torch.cuda.default_stream(device):
            kept = results[form, outputs, inputs] = form.new_kept(weight, dtype)
        return kept
