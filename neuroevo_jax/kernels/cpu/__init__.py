"""The kernels on a CPU, in XLA's own threads."""
