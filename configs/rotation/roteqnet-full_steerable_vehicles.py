_base_ = "roteqnet-full_cc_vehicles.py"

model = dict(backbone=dict(op="steerable"), head=dict(op="steerable"))
