"""Runs a stock network on every hue shift of an image, with the shifts in its batch.

A network that treats each image of a batch alike commutes with a roll of the shifts, and its batch
norms share their statistics over them as they must. So its code and weights serve unchanged.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.checks import check_int, check_tensor
from ..ops.coset_pool import coset_avg_pool, coset_max_pool
from ..ops.layout import from_batch, to_batch
from .actions import turn_hue

_POOLS = {"coset_max": coset_max_pool, "coset_avg": coset_avg_pool}


class HueShifts:
    """``attach`` makes a network invariant to a hue shift by 1 / ``rotations`` of the circle.

    The network then takes pixels that are not yet normalised. Its weights keep their names.

    Args:
        pooling: ``"coset_max"`` or ``"coset_avg"``. With ``None`` each output is (N, C, G, H, W),
            and slice g is the network on the image shifted by -g.
        mean: Per-channel mean that the weights expect, subtracted after each shift.
        std: Per-channel std that the weights expect.
    """

    #: That layout is faster, but some ops misread it, such as MMCV's deformable convolutions.
    channels_last = False

    def __init__(
        self,
        rotations: int = 3,
        pooling: str | None = "coset_max",
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
    ) -> None:
        check_int(rotations, "rotations")
        if pooling not in (None, *_POOLS):
            raise ValueError(f"pooling must be {' or '.join(_POOLS)}, not {pooling!r}")
        if len(mean) != 3 or len(std) != 3:
            raise ValueError(f"mean and std must be for three channels, unlike {mean} and {std}")
        self.rotations, self.pooling = rotations, pooling
        self.mean, self.std = tuple(mean), tuple(std)

    def attach(self, network: nn.Module, pool_after: str | None = None) -> None:
        """Changes the network in place.

        ``pool_after`` names a module through which all features pass. The shifts are pooled there,
        so later modules cost what they did. Otherwise they are pooled at the outputs.
        """
        if pool_after is not None:
            modules = dict(network.named_modules())
            if not pool_after or pool_after not in modules:
                names = ", ".join(name for name, _ in network.named_children())
                raise ValueError(
                    f"pool_after is {pool_after!r}, but {type(network).__name__} has {names}"
                )
            if isinstance(modules[pool_after], nn.ModuleList | nn.ModuleDict):
                raise ValueError(f"pool_after must name one module, such as '{pool_after}.0'")
            modules[pool_after].register_forward_hook(self._pool_output)
        network.forward = partial(self._run, network)

    def _run(self, network: nn.Module, images: Tensor) -> Any:
        check_tensor(images, "images", "N", 3, "H", "W")
        n = self.rotations
        x = to_batch(torch.stack([turn_hue(images, -g, n) for g in range(n)], dim=2))
        x = x if self.channels_last else x.contiguous()
        mean, std = (x.new_tensor(values).view(3, 1, 1) for values in (self.mean, self.std))

        def finish(out: Tensor) -> Tensor:
            if self.pooling is None:
                return from_batch(out, n)
            # MMCV's RoI ops misread any other layout.
            return (out if len(out) == len(images) else self._pool(out)).contiguous()

        return _on_tensors(finish, type(network).forward(network, (x - mean) / std))

    def _pool(self, x: Tensor) -> Tensor:
        if x.dim() != 4:  # These are a transformer's tokens.
            return self._pool(x.flatten(1)[..., None, None]).reshape(-1, *x.shape[1:])
        return _POOLS[self.pooling or ""](from_batch(x, self.rotations))

    def _pool_output(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        return _on_tensors(self._pool, output) if self.rotations > 1 else output


def _on_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_tensors(function, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_on_tensors(function, part) for part in value)
    return function(value) if isinstance(value, Tensor) else value
