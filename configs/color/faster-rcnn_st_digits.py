# ST: the standard Faster R-CNN, with plain convolutions.
_base_ = "faster-rcnn_cib_digits.py"

model = dict(backbone=dict(widths=(256, 256, 256), rotations=1, pooling=None))
