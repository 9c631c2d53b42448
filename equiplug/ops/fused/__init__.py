"""The fused convolution: an input transform, a block-diagonal GEMM and an epilogue."""
