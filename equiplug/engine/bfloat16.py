"""Mixed-precision training on a CPU, which mmengine's ``AmpOptimWrapper`` refuses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from mmengine.utils import apply_to
from torch import nn


def cpu_has_bfloat16() -> bool:
    """Without these instructions torch emulates them, which is far slower than float32."""
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Runs training steps under autocast. Weights, boxes and validation stay in float32."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with (
            super().optim_context(model),
            torch.autocast("cpu", torch.bfloat16),
            ExitStack() as hooks,
        ):
            for name, part in model.named_modules():
                # A stock extractor casts its boxes to the type of its maps.
                if name.endswith("roi_extractor") and hasattr(part, "roi_layers"):
                    hooks.enter_context(part.register_forward_pre_hook(_in_float32))
                # mmcv's NMS and MMRotate's coders take no bfloat16.
                if name.endswith(("rpn_head", "bbox_head")):
                    hooks.enter_context(part.register_forward_hook(_in_float32))
            yield


def _in_float32(*hook_arguments: Any) -> Any:
    return apply_to(hook_arguments[-1], torch.is_tensor, torch.Tensor.float)
