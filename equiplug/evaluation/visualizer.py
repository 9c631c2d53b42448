"""Pictures of detections on tiny images."""

from typing import Any

import mmcv
import numpy as np
from mmdet.visualization import DetLocalVisualizer
from mmengine.registry import VISUALIZERS


@VISUALIZERS.register_module()
class ZoomVisualizer(DetLocalVisualizer):
    """Draws boxes on the image enlarged ``zoom`` times, so that labels do not hide the objects."""

    def __init__(self, name: str = "visualizer", zoom: int = 4, **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self.zoom = zoom

    def _draw_instances(self, image: np.ndarray, instances: Any, *args: Any) -> np.ndarray:
        instances = instances.clone()
        instances.bboxes = instances.bboxes * self.zoom
        image = mmcv.imrescale(image, self.zoom, interpolation="nearest")
        return super()._draw_instances(image, instances, *args)
