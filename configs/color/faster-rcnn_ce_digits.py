# CE: CEConv in the backbone and the RPN. Each head learns its own convolution over G.
_base_ = "faster-rcnn_ci_digits.py"

model = dict(rpn_head=dict(pooling="conv"), roi_head=dict(bbox_roi_extractor=dict(mode="conv")))
