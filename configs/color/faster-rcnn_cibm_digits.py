# CIBm: CIB with hidden layers twice as wide.
_base_ = "faster-rcnn_cib_digits.py"

model = dict(backbone=dict(widths=(128, 128, 256)))
