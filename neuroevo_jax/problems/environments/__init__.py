"""Control tasks from other libraries, in JAX or in plain Python."""
