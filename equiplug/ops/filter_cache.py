"""Caches transformed filters for as long as their weights stay the same."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import torch
from torch import Tensor

from .library import has_kernels, kernels, needs_gradient

T = TypeVar("T")


class FilterCache:
    """Compares the weights' values with a copy on every call, so it cannot go stale.

    Version counters would miss an EMA swap, because that writes through ``.data``. On a GPU
    the comparison would wait for the device, so there the filters are transformed on every call.
    Copies and pickles of a layer start empty.
    """

    def __init__(self) -> None:
        self._state: tuple[list[Tensor | None], dict] = [], {}

    def __reduce__(self) -> tuple:
        return FilterCache, ()

    def get(
        self, build: Callable[..., T], key: Hashable, weight: Tensor, *others: Tensor | None
    ) -> T:
        """Returns ``build(weight, *others)``. Whatever else that depends on must be in ``key``."""
        if not has_kernels(weight) or not weight.is_cpu:
            return build(weight, *others)
        weights = [weight, *others]
        if needs_gradient(*weights):
            self._state = [], {}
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
