"""Every form that a layer can take on a GPU, and the choice among them."""

import itertools

import pytest
import torch
from helpers import LAYOUTS, PlainControl, assert_same_function, equivariance_error, randn
from helpers import relative_error as error
from torch.func import functional_call

from equiplug import nn
from equiplug.nn.rotation_forms import rotation_forms
from equiplug.ops import filter_cache, timed_forms
from equiplug.ops.group_forms import group_forms
from equiplug.ops.library import definitions

FIELD, SLICES = (nn.turn_field,) * 2, (nn.turn_orientations,) * 2
#: Each has a constructor, its input's components, and the quarter turns of its input and output.
LAYERS = {
    "ceconv": (lambda c, *k: nn.CEConv2d(3, 3, c, 8, k[0], True, *k[:0:-1]), (3,), None),
    "clifford": (lambda c, *k: nn.CliffordConv2d(c, 8, *k[:2], stride=k[2]), (2,), FIELD),
    "rotconv": (lambda c, *k: nn.RotConv2d(c, 3, *k[:2], 8, k[2], disc=False), (2,), FIELD),
    "steerable": (lambda c, *k: nn.SteerableCliffordConv2d(c, 8, *k[:2], 16, k[2]), (2,), FIELD),
    "of_scalars": (
        lambda c, *k: nn.SteerableCliffordConv2d(c, 5, k[0] + 1, k[1], 16, k[2], 0),
        (),
        (nn.turn_image, nn.turn_field),
    ),
    "group": (lambda c, *k: nn.SteerableGroupConv2d(c, 4, *k[:2], 8, k[2]), (8,), SLICES),
    "odd_group": (lambda c, *k: nn.SteerableGroupConv2d(c, 3, *k[:2], 5, k[2]), (5,), None),
    "lifting": (
        lambda c, *k: nn.SteerableLiftingConv2d(c, 4, *k[:2], 8, k[2]),
        (),
        (nn.turn_image, nn.turn_orientations),
    ),
    "pool": (lambda c, *_: nn.CliffordOrientationPool(c, 8, 8), (8,), (SLICES[0], FIELD[0])),
}


def each_form(monkeypatch):
    """Makes the layers take one form after another, while the caller's loop runs."""
    count = [1]

    def choose(self, *_):
        count[0] = len(self.forms)
        return self.forms[index]

    monkeypatch.setattr(timed_forms.TimedForms, "choose", choose)
    for index in itertools.takewhile(lambda i: i < count[0], itertools.count()):
        yield index


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("channels", "window", "layout", "dtype"),
    [
        (8, (3, 1, 1), "pixel_major", torch.float32),
        (3, (5, 2, 2), "sliced", torch.float64),
        (4, (4, 1, 3), "contiguous", torch.float64),
        (1, (1, 0, 1), "channels_last", torch.float64),
    ],
)
def test_forms_equal_the_reference(name, channels, window, layout, dtype, gpu, monkeypatch):
    build, components, _ = LAYERS[name]
    layer = build(channels, *window).to(gpu, dtype)
    x = LAYOUTS[layout](randn(2, channels, *(components or (1,)), 7, 10, device=gpu, dtype=dtype))
    names, parameters = zip(*layer.named_parameters(), strict=True)
    parameters = [p + 0.1 for p in parameters]

    def run(x, *values):
        x = x if components else x[:, :, 0]
        return functional_call(layer, dict(zip(names, values, strict=True)), x)

    for _ in each_form(monkeypatch):
        assert_same_function(run, definitions()(run), x, *parameters)


@pytest.mark.parametrize("name", [name for name in LAYERS if LAYERS[name][2]])
@pytest.mark.parametrize("window", [(3, 1, 1), (4, 1, 2)])
def test_forms_keep_the_symmetry_in_half_precision(name, window, gpu, monkeypatch):
    """Rounding alone would err by 3e-3. What is left comes from the order of the sums."""
    build, components, actions = LAYERS[name]
    layer = build(4, *window).to(gpu).eval()
    x = randn(2, 4, *components, 12, 9, device=gpu, dtype=torch.float32)
    for _ in each_form(monkeypatch):
        with torch.autocast(gpu.type, torch.bfloat16):
            assert equivariance_error(layer, x, *actions) < 5e-4
    control = PlainControl(x[0, ..., 0, 0].numel(), 3, layer(x).shape[2]).to(gpu)
    assert equivariance_error(control, x.double(), *actions) > 0.3


@pytest.fixture
def timings(monkeypatch):
    """A stand-in timer. It answers from ``times`` in turn, and counts its calls."""
    state = dict(calls=0, times=[])

    def seconds(job, device):
        job()
        state["calls"] += 1
        return state["times"].pop(0) if state["times"] else 1

    for cached in (rotation_forms, group_forms):
        cached.cache_clear()
    monkeypatch.setattr(timed_forms, "seconds", seconds)
    return state


@pytest.fixture
def chosen(monkeypatch):
    """Lists the index of the form that each call took."""
    indices, choose = [], timed_forms.TimedForms.choose

    def recording(self, *arguments):
        form = choose(self, *arguments)
        indices.append(self.forms.index(form))
        return form

    monkeypatch.setattr(timed_forms.TimedForms, "choose", recording)
    return indices


@pytest.mark.parametrize(("times", "winner"), [([1, 0.5], 1), ([0.5, 1], 0), ([1, 0.99], 0)])
def test_the_faster_form_runs_and_no_shape_is_timed_twice(times, winner, gpu, timings, chosen):
    timings["times"] += times
    nn.CliffordConv2d(2, 3, 3).to(gpu)(torch.randn(1, 2, 2, 9, 9, device=gpu))
    calls = timings["calls"]
    for side in (9, 10, 9):  # Another layer of the same shape, on this size and on one near it.
        nn.CliffordConv2d(2, 3, 3).to(gpu)(torch.randn(1, 2, 2, side, side, device=gpu))
    assert chosen == [winner] * 4
    assert timings["calls"] == calls > 1
    nn.CliffordConv2d(2, 3, 3).to(gpu)(torch.randn(8, 2, 2, 9, 9, device=gpu))
    assert timings["calls"] == 2 * calls


def test_deterministic_mode_times_nothing_and_ignores_earlier_timings(gpu, timings, chosen):
    timings["times"] += [1, 0.5]
    layer, x = nn.CliffordConv2d(2, 3, 3).to(gpu), torch.randn(4, 2, 2, 9, 9, device=gpu)
    layer(x)
    calls = timings["calls"]
    torch.use_deterministic_algorithms(True)
    try:
        (layer(x).sum() + layer(x[:1]).sum()).backward()
    finally:
        torch.use_deterministic_algorithms(False)
    assert (chosen, timings["calls"]) == ([1, 0, 0], calls)


@pytest.mark.parametrize(("tf32", "training"), [(True, False), (True, True), (False, False)])
def test_ceconv_is_evaluated_densely_under_tf32(tf32, training, gpu, timings, chosen, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
    timings["times"] += [1, 0.5]
    nn.CEConv2d(3, 3, 4, 4, 3).to(gpu).train(training)(torch.randn(1, 4, 3, 5, 5, device=gpu))
    assert chosen == [int(training or not tf32)]


@pytest.mark.parametrize("name", ["ceconv", "clifford", "group"])
def test_filters_kept_on_the_device_are_never_stale(name, gpu, monkeypatch):
    monkeypatch.setattr(filter_cache, "_FEW_TERMS", 0)
    build, components, _ = LAYERS[name]
    layer = build(4, 3, 1, 1).to(gpu, torch.float64).eval().requires_grad_(False)
    x = randn(1, 4, *components, 5, 5, device=gpu)
    for _ in each_form(monkeypatch):
        for change in (0, 0, 1, 0):
            layer.weight.data.view(-1)[-5] += change  # as an EMA hook does, unseen by autograd
            assert error(layer(x), definitions()(layer)(x)) < 1e-10
    assert any(kept[0].any() for kept in layer._filter_cache._state[1].values())
