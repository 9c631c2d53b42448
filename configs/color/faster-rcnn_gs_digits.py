# GS: the standard Faster R-CNN on greyscale images.
_base_ = "faster-rcnn_st_digits.py"

model = dict(backbone=dict(grayscale=True))
