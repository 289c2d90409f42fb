"""Kernels on parts, as a feature map."""
