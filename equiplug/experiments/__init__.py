"""The papers' experiments, as grids of models, data sets and seeds."""
