_base_ = "sfcnn-full_cc_mnist-rot.py"

model = dict(head=dict(op="mp", sine_cosine=True, logits="length"))
