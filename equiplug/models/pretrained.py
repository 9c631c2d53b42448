"""Reads torchvision's and timm's ResNet checkpoints into MMDetection's ResNet."""

import re
from pathlib import Path

from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from ..engine.checkpoints import read_weights


@CheckpointLoader.register_scheme(prefixes="timm/")
def _from_hub(source: str, map_location: str | None = None) -> dict[str, Tensor]:
    """Lets stock parts, too, name ``timm/NAME`` on the Hugging Face hub as their checkpoint."""
    if not Path(source).is_file():
        from huggingface_hub import hf_hub_download

        source = hf_hub_download(source, "model.safetensors")
    return read_weights(source)


def load_resnet(
    resnet: nn.Module, checkpoint: str, prefix: str | None = None, map_location: str = "cpu"
) -> None:
    """Fills every weight of ``resnet``, or raises: a partial load would train in silence.

    The weights end up on the ResNet's own device, whatever ``map_location`` is.
    """
    prefix = f"{prefix.rstrip('.')}." if prefix else ""
    weights = {
        key.removeprefix("module.").removeprefix(prefix): value
        for key, value in read_weights(checkpoint).items()
        if key.removeprefix("module.").startswith(prefix)
    }
    if "conv1.0.weight" in weights:  # timm's name for a deep stem
        weights = {
            re.sub(r"^bn1\.", "stem.7.", re.sub(r"^conv1\.", "stem.", key)): value
            for key, value in weights.items()
        }
    # Leaves out the classifier, and stages past num_stages.
    parts = {name for name, _ in resnet.named_children()}
    try:
        resnet.load_state_dict({k: v for k, v in weights.items() if k.split(".")[0] in parts})
    except RuntimeError as error:
        raise ValueError(
            f"{checkpoint} does not fit this ResNet; check depth, deep_stem, avg_down and "
            f"init_cfg's prefix. {str(error)[:400]}"
        ) from error
