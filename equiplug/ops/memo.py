"""Transformed filters, kept for as long as their weights stay the same."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import torch
from torch import Tensor

from .library import has_kernels, kernels, needs_gradient

T = TypeVar("T")


class Memo:
    """It compares the weights' values with a copy, so it cannot go stale.

    A version counter could: an EMA swap writes through ``.data``, which counts nothing. On a GPU
    the comparison would wait for the device, so there the filters are transformed on every call.
    Copies and pickles of a layer start empty.
    """

    def __init__(self) -> None:
        self._state: tuple[list[Tensor | None], dict] = [], {}

    def __reduce__(self) -> tuple:
        return Memo, ()

    def get(
        self, build: Callable[..., T], key: Hashable, weight: Tensor, *others: Tensor | None
    ) -> T:
        """``build(weight, *others)``, which may depend on nothing else but ``key``."""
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
        key = key, torch.is_inference_mode_enabled()  # autograd refuses what that mode makes
        result = results.get(key)
        if result is None:
            result = results[key] = build(*copies)  # it may be a view, so not of the weights
        return result
