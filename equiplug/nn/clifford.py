"""The two layers that Georgiou compares: Clifford convolution, and the maximum over rotations."""

import math

import torch
from torch import Tensor, nn

from ..ops.clifford_step import CliffordStep
from ..ops.polar import check_bins
from ..ops.rotated_responses import MaxResponse
from .bases.orbits import OrbitBasis
from .rotation_conv import RotationConv
from .rotation_parts import Grid, Parts


def _build_parts(like: Tensor, basis: OrbitBasis, grid: Grid, bins: int, step: tuple) -> Parts:
    epilogue = CliffordStep(bins, *step) if step else MaxResponse(bins)
    return Parts(grid.windows(OrbitBasis.analysis, basis, like), epilogue, (bins, len(step) > 0))


class _BilinearConv(RotationConv):
    """Applies a (C', C, 2, k, k) filter of vectors in ``bins`` bilinearly rotated copies."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        padding: int = 0,
        bins: int = 16,
        stride: int = 1,
        disc: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding, stride)
        check_bins(bins)
        self.bins, self.basis = bins, OrbitBasis(kernel_size, disc)
        self.weight = nn.Parameter(
            torch.empty(out_channels, in_channels, 2, kernel_size, kernel_size)
        )
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draws smooth filters of unit norm.

        On filters of white noise the winning angle jumps from pixel to pixel, and the gradient
        grows severalfold with every layer.
        """
        taps = torch.arange(self.kernel_size).to(self.weight)
        blur = torch.exp(-((taps[:, None] - taps) * 5 / self.kernel_size).square() / 2)
        filters = blur @ self.weight.normal_() @ blur * self.basis.support().to(self.weight)
        self.weight.copy_(nn.functional.normalize(filters.flatten(1)).view_as(filters))

    def respond(self, x: Tensor, *step: float) -> Tensor:
        """Convolves, and ends in the Clifford step with these settings, or else in the maximum."""
        check_bins(self.bins)
        return self.convolve(self.checked(x, 2), _build_parts, self.bins, step)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bins={self.bins}, disc={self.basis.disc}"


class RotConv2d(_BilinearConv):
    """RotEqNet's layer: the largest response of ``bins`` rotated filters, at that one's angle.

    Maps (N, C, 2, H, W) to (N, C', 2, H', W'). Rotating the input by 90° rotates the output's grid
    and vectors. The vector is zero if no response is positive, and its angle has no gradient.
    The arguments are those of :class:`CliffordConv2d`.
    """

    def forward(self, x: Tensor) -> Tensor:
        return self.respond(x)


class CliffordConv2d(_BilinearConv):
    """The layer of Georgiou, "Clifford convolution inspired orientation equivariant CNNs".

    Maps (N, C, 2, H, W) to (N, C', 2, H', W'). Rotating the input by 90° rotates the output's grid
    and vectors.

    Of the filter's four 90° rotations, the one with the highest conv0 measures the angle phi
    as atan2(conv2, conv0). The rotated copy nearest to phi gives the length. Gradients follow
    Eq. 5.7 to 5.10, which smooth over the choice of copy, so ``gradcheck`` does not apply.

    Args:
        bins: The number of rotated copies, a multiple of 4. It may change after training.
        stride: The step between windows, which stay centred on the image.
        disc: Whether to use only the taps within ``kernel_size / 2`` of the centre. The others
            leave the window when the filter rotates.
        correction: How to get from the nearest copy's response to phi's: ``"cosine"`` (Eq. 5.5)
            or ``"taylor"`` (Eq. 5.6).
        max_angle: The output is zero where phi is further than this from the winning probe.
        threshold: The output is zero where conv0 and conv2 are both smaller than this.
        rectify: Whether a negative length gives zero, as the ReLU of Georgiou's networks has
            it, instead of a vector that points backwards. A later layer cannot tell the sign.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        padding: int = 0,
        bins: int = 16,
        stride: int = 1,
        disc: bool = True,
        correction: str = "cosine",
        max_angle: float = math.pi / 2,
        threshold: float = 1e-3,
        rectify: bool = False,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding, bins, stride, disc)
        if correction not in ("cosine", "taylor"):
            raise ValueError(f"correction must be 'cosine' or 'taylor', not {correction!r}")
        if not 0 < max_angle <= math.pi:
            raise ValueError(f"max_angle must be in radians, above 0 and up to pi, not {max_angle}")
        if not 0 <= threshold < math.inf:
            raise ValueError(f"threshold must be finite and at least 0, not {threshold}")
        self.correction, self.max_angle, self.threshold = correction, max_angle, threshold
        self.rectify = rectify

    def forward(self, x: Tensor) -> Tensor:
        taylor = self.correction == "taylor"
        return self.respond(x, self.max_angle, self.threshold, taylor, self.rectify)

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, correction={self.correction!r}, "
            f"max_angle={self.max_angle:.3g}, threshold={self.threshold:g}, rectify={self.rectify}"
        )
