_base_ = "roteqnet-full_cc_mnist-rot.py"

model = dict(backbone=dict(op="steerable"), head=dict(op="steerable"))
