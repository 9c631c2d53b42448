# CEBm: CEB with hidden layers twice as wide.
_base_ = "faster-rcnn_ceb_digits.py"

model = dict(backbone=dict(widths=(128, 128, 256)))
