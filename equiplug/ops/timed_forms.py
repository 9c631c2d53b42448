"""Chooses among the forms of a layer on a GPU, by timing them once as ``cudnn.benchmark`` does."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .constants import building_tables
from .expanded_conv import ExpandedConv, Expansion
from .filter_cache import FilterCache
from .library import needs_gradient
from .precision import convolutions_use_tf32, products_use_tf32

#: Another form must take less than this share of the default's time, so that noise does not decide.
_MARGIN = 0.93
#: A form is passed over where its transformed input would take more bytes than this.
_MAX_FEATURES = 1 << 30


def seconds(job: Callable[[], object], device: torch.device) -> float:
    """Returns the time of a few calls in a row, so that launches overlap with work as usual."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            job()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    try:
        timed(1)  # cuDNN makes its plan, and earlier work drains.
        return min(timed(4), timed(4))
    except torch.cuda.OutOfMemoryError:
        return math.inf


class TimedForms:
    """Runs the fastest of a layer's forms. The first is the default, and the only one built early.

    Sizes within a power of two share a timing, so a detector that sees a new image size in every
    step still stops timing after a few. In deterministic mode the default runs, and nothing is
    timed. Nor is anything timed while a graph is captured.
    """

    def __init__(
        self, builders: Sequence[Callable[[], Expansion]], like: Tensor, definition: Callable
    ) -> None:
        self.builders, self.like, self.definition = builders, like, definition
        with building_tables():
            self.default = ExpandedConv(builders[0](), like, definition)
        self.choices: dict[tuple, ExpandedConv] = {}

    @functools.cached_property
    def forms(self) -> list[ExpandedConv]:
        """Lists them all. Each 1x1 convolution can also run as a batched GEMM."""
        with building_tables():
            expansions = [build() for build in self.builders]
            forms = [ExpandedConv(x, self.like, self.definition) for x in expansions[1:]]
            forms.insert(0, self.default)
            return forms + [
                ExpandedConv(x, self.like, self.definition, True)
                for x, form in zip(expansions, forms, strict=True)
                if form.is_pointwise
            ]

    def __call__(self, x: Tensor, taps: Tensor, bias: Tensor | None, cache: FilterCache) -> Tensor:
        if taps.element_size() < 4:
            taps, bias = taps.float(), None if bias is None else bias.float()
        inputs, training = (x, taps, bias), needs_gradient(x, taps, bias)
        form = self.choose(inputs, training)
        if training:
            cache.clear()
            return form.differentiable(*inputs)
        return form.forward(inputs, False, cache.kept(form, taps, x.dtype))[0]

    def choose(self, inputs: tuple, training: bool) -> ExpandedConv:
        x, taps, _ = inputs
        if torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic:
            return self.default
        tf32 = convolutions_use_tf32(), products_use_tf32()
        key = taps.shape, x.numel().bit_length(), training, tf32
        if form := self.choices.get(key):
            return form
        if x.is_cuda and torch.cuda.is_current_stream_capturing():
            return self.default
        size = x.numel() * x.element_size()
        forms = [form for form in self.forms if form.growth * size <= _MAX_FEATURES]
        if x.dtype == torch.float32 and tf32[0] != tf32[1]:  # A GEMM would round otherwise.
            forms = [form for form in forms if not form.by_gemm]
        best = self.default
        if len(forms) > 1:
            times = {form: seconds(_job(form, inputs, training), x.device) for form in forms}
            best = min(forms, key=lambda f: times[f] * (_MARGIN if f is self.default else 1))
        self.choices[key] = best
        return best


def _job(form: ExpandedConv, inputs: tuple, training: bool) -> Callable[[], object]:
    """Calls the kernels without autograd, whose hooks would count the extra calls."""
    x, taps, bias = tuple[Any, ...](t if t is None else t.detach() for t in inputs)
    if not training:
        kept = FilterCache().kept(form, taps, x.dtype)
        return lambda: form.forward((x, taps, bias), False, kept)
    needed = [t is not None and t.requires_grad for t in inputs]

    def both_passes() -> None:
        out, saved = form.forward((x, taps, bias), True)
        form.backward(out, (x, taps, bias, *saved), needed)

    return both_passes
