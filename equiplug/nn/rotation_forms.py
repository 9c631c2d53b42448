"""The forms of a rotation-equivariant convolution on a GPU.

In each of them a quarter turn only permutes and negates the numbers that get multiplied. So it
commutes with their rounding to TF32 or half precision, and evaluation may use any form.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.constants import building_tables, flush_to_zero, table_dtype
from ..ops.dense_conv import Geometry
from ..ops.expanded_conv import MAX_TABLE, POINTWISE, Expansion
from ..ops.fused.epilogue import Epilogue, OutputTransform
from ..ops.fused.stencil import averaged, tabulated
from ..ops.fused.windows import Windows
from ..ops.library import definitions
from ..ops.orientation import OrientationPooling
from ..ops.timed_forms import TimedForms
from .bases.spectra import GroupBasis
from .rotation_parts import Grid, Layer, Parts


@functools.lru_cache(maxsize=512)
def rotation_forms(
    layer: Layer, grid: Grid, channels: int, dtype: torch.dtype, device: torch.device
) -> TimedForms | None:
    """Returns the forms whose tables are not huge. Only ``channels`` modulo 8 matters."""
    like, basis = torch.empty(0, dtype=dtype, device=device), layer.basis
    with building_tables(), definitions():
        parts = layer.build(torch.empty(0, dtype=torch.float64), basis, grid, *layer.args)
    # Tensor cores need rows of 16 bytes, or else cuDNN makes padded copies.
    multiple = 8 // math.gcd(channels, 8)
    window = parts.windows.stencil.basis[0].numel()
    taps = basis.features if isinstance(basis, GroupBasis) else window
    builders: list[Callable[[], Expansion]] = []
    if parts.epilogue.coefficients * window * taps <= MAX_TABLE:
        builders.append(lambda: _dense(layer, parts, grid, like))
    if grid.size > 1 and isinstance(basis, GroupBasis):
        builders += [lambda: _by_band(basis, grid, multiple, like)] * (basis.inputs > 1)
    elif grid.size > 1 and builders:
        builders.append(lambda: _folded(builders[0](), grid, multiple, like))
    definition = functools.partial(layer.reference, grid)
    return TimedForms(builders, like, definition) if builders else None


def _dense(layer: Layer, parts: Parts, grid: Grid, like: Tensor) -> Expansion:
    """Multiplies the input transform into the filters, and whatever is linear in the epilogue."""
    windows, epilogue, settings = parts
    height, width = (grid.size + side - 1 for side in grid.box)
    basis = windows.stencil.basis[..., :height, :width]
    if windows.spectrum is not None:
        basis = torch.einsum("fhyx,hg->fgyx", basis, windows.spectrum.basis.flatten(1))
    blocks, stages, gradient = layer.basis.filter_transform(*settings)

    def filters(stages: Sequence[Tensor]) -> tuple[Tensor, Epilogue | None]:
        entries = functools.reduce(lambda first, then: then @ first, stages)
        factors = zip(
            entries.split([rows * columns for _, rows, columns in blocks]),
            basis.split([rows for _, rows, _ in blocks]),
            blocks,
            strict=True,
        )
        products = [
            torch.einsum("fjt,fgyx->jyxgt", matrix.unflatten(0, block[1:]), features)
            for matrix, features, block in factors
        ]
        table, rest = epilogue.absorbed(torch.cat(products))
        return flush_to_zero(table)[None], rest

    table, rest = filters(stages)
    if isinstance(rest, OrientationPooling):
        rest = OrientationPooling(rest.probes.to(like.device, table_dtype(like.dtype)))
    geometry = Geometry((grid.stride,) * 2, (grid.padding,) * 2, (1, 1))
    return Expansion(table, geometry, None, rest, filters(gradient)[0] if gradient else None)


def _folded(dense: Expansion, grid: Grid, multiple: int, like: Tensor) -> Expansion:
    """Halves the products, and leaves out the taps that no filter uses.

    A half turn of the grid keeps some filters and negates the others. So the former need only the
    sums of opposite pixels, and the latter only their differences.
    """
    table, epilogue = dense.table[0], dense.epilogue
    height, width, components = table.shape[1:4]
    pixels = torch.eye(table[0, ..., 0].numel(), dtype=torch.float64)
    pixels = pixels.view(-1, height, width, components)
    half = (height * width + 1) // 2 * components
    used = table.any(dim=4).any(dim=0).flatten()[:half].nonzero()[:, 0]
    near = pixels[used].permute(0, 3, 1, 2)
    mirrored = (table * table.flip(1, 2)).sum(dim=(1, 2, 3, 4)).sign()
    signs = mirrored[0], -mirrored[0]
    features = _stacked([(near + s * near.flip(2, 3)).sign() for s in signs], multiple)
    members = [mirrored == sign for sign in signs]

    def groups(table: Tensor) -> Tensor:
        taps = _stacked([table.flatten(1, 3)[:, used].transpose(0, 1)], multiple)[0].transpose(0, 1)
        return _stacked([taps[member] for member in members])[:, :, None, None]

    if isinstance(epilogue, OrientationPooling):  # The other epilogues have this order already.
        probes = _stacked([epilogue.probes.movedim(2, 0)[member.tolist()] for member in members])
        epilogue = OrientationPooling(probes.flatten(0, 1).movedim(0, 2).contiguous())
    side = max(height, width)
    basis = F.pad(features.flatten(0, 1), (0, side - width, 0, side - height))
    gradient = None if dense.gradient is None else groups(dense.gradient[0])
    return Expansion(groups(table), POINTWISE, _windows([basis], grid, like), epilogue, gradient)


def _by_band(basis: GroupBasis, grid: Grid, multiple: int, like: Tensor) -> Expansion:
    """Gives each complex band a group, and the real bands one together, to keep them all alike."""
    bands, count = basis.bands, basis.features
    members = [[i for i, band in enumerate(bands) if band.is_real]]
    members += [[i] for i, band in enumerate(bands) if not band.is_real]

    def grouped(table: Tensor, sizes: list[int], multiple: int = 1) -> Tensor:
        rows = table.split(sizes)
        return _stacked([torch.cat([rows[i] for i in group]) for group in members], multiple)

    sizes, coefficients = [b.features for b in bands], [2 - b.is_real for b in bands]
    across = torch.einsum("fht,hg->fgt", basis.across(), basis.spectrum().flatten(1)).flatten(1)
    stages = [basis.stages()[0], grouped(across, sizes, multiple).flatten(0, 1)]
    matrices = basis.matrices(torch.eye(count, dtype=torch.float64)[:, None])
    matrices = [matrix.unflatten(0, (-1, count)) for matrix in matrices]
    table = torch.zeros(len(members), 2, len(stages[1]) // len(members), count, dtype=torch.float64)
    for group, indices in zip(table, members, strict=True):
        for place, matrix in enumerate(matrices[i] for i in indices):
            rows, start = matrix.shape[2], place * bands[0].features
            group[place : place + len(matrix), start : start + rows] = matrix.transpose(1, 2)
    synthesis = grouped(basis.synthesis(), coefficients)
    synthesis = F.pad(synthesis, (0, 0, 0, 2 - synthesis.shape[1])).flatten(0, 1)
    windows = _windows(averaged(grid.box, lambda: stages), grid, like)
    epilogue = OutputTransform(tabulated([synthesis], like))
    return Expansion(table[:, :, None, None], POINTWISE, windows, epilogue)


def _windows(stages: list[Tensor], grid: Grid, like: Tensor) -> Windows:
    return Windows(tabulated(stages, like), grid.stride, grid.padding, kernel=grid.size)


def _stacked(parts: list[Tensor], multiple: int = 1) -> Tensor:
    """Stacks tables, after adding rows of zeros up to a common multiple."""
    rows = math.ceil(max(map(len, parts)) / multiple) * multiple
    return torch.stack([torch.cat([t, t.new_zeros(rows - len(t), *t.shape[1:])]) for t in parts])
