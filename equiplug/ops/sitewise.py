"""Runs a pair of kernels whose backward pass needs only the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from .autograd import Gradients, Op
from .layout import laid_out_like, same_sites
from .library import kernels


@dataclass
class Sitewise(Op):
    """``name(*inputs, *settings, out)`` and ``name_backward(grad, *inputs, *settings, *grads)``.

    Inputs are (N, C, G, H, W), and of one dtype. ``function`` takes inputs and settings.
    """

    name: str
    function: Callable[..., Tensor]
    components: int
    settings: tuple = ()
    #: The height and width of the output, if they are not those of the inputs.
    size: Sequence[int] | None = None

    def definition(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.settings)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        out = same_sites(inputs[0], self.components, size=self.size)
        operands = (laid_out_like(x, inputs[0]) for x in inputs)
        getattr(kernels(), self.name)(*operands, *self.settings, out)
        return out, ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        grads = [same_sites(saved[0], x.shape[2]) for x in saved]
        operands = (laid_out_like(x, saved[0]) for x in (grad, *saved))
        getattr(kernels(), f"{self.name}_backward")(*operands, *self.settings, *grads)
        return grads
