"""Transformed filters, kept for as long as their weights stay the same."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import torch
from torch import Tensor

from .library import has_kernels, needs_gradient

T = TypeVar("T")


class Memo:
    """It compares the weights' values with a copy, so it cannot go stale.

    A version counter could: an EMA swap writes through ``.data``, which counts nothing. On a GPU
    the comparison would wait for the device, so there the filters are transformed on every call.
    Copies and pickles of a layer start empty.
    """

    def __init__(self) -> None:
        self._state: tuple[list[Tensor], dict] = [], {}

    def __reduce__(self) -> tuple:
        return Memo, ()

    def get(self, build: Callable[..., T], key: Hashable, *weights: Tensor) -> T:
        """``build(*weights)``, which may depend on nothing else but ``key``."""
        if not has_kernels(weights[0]) or not weights[0].is_cpu:
            return build(*weights)
        if needs_gradient(*weights):
            self._state = [], {}
            return build(*weights)
        copies, results = self._state
        if len(copies) != len(weights) or not all(map(_same, copies, weights)):
            with torch.inference_mode(False):
                copies, results = self._state = [w.detach().clone() for w in weights], {}
        key = key, torch.is_inference_mode_enabled()  # autograd refuses what that mode makes
        if key not in results:
            results[key] = build(*copies)  # which may be views, and so must not be of the weights
        return results[key]


def _same(copy: Tensor, weight: Tensor) -> bool:
    return copy.dtype == weight.dtype and torch.equal(copy, weight)
