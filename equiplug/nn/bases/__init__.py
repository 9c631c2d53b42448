"""The filter bases of the rotation layers, and the tables that the kernels need for them."""
