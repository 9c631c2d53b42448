# The cosine schedule with an optimiser that learns more from each batch.
_base_ = "schedule-cosine.py"

optim_wrapper = dict(optimizer=dict(type="equiplug.FilterMuon", lr=0.01))
