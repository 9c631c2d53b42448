_base_ = "roteqnet-full_cc_vehicles.py"

model = dict(backbone=dict(op="mp"), head=dict(op="mp", sine_cosine=True))
