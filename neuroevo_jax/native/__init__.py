"""The CPU kernels in C++, behind `jax.ffi`. Where they were not built, XLA's take their place."""
