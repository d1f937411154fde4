"""What plain Python simulators need. Nothing here imports JAX, so that workers start quickly."""
