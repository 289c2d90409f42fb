"""Linear, polynomial, RBF, sigmoid, precomputed and joint kernels."""
