_base_ = "roteqnet_cc_mnist-rot.py"

model = dict(backbone=dict(op="steerable"))
