# CEB: a colour-equivariant backbone that ends in a convolution over G.
_base_ = "faster-rcnn_cib_digits.py"

model = dict(backbone=dict(pooling="conv"))
