_base_ = "sfcnn-full_cc_vehicles.py"

model = dict(head=dict(op="mp", sine_cosine=True))
