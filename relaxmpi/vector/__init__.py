"""The label-vector type, keyed random numbers, and compiling and caching of kernels."""
