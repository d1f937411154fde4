"""A model in forms that need neither JAX nor this library."""
