"""The graph genome of NEAT, with historical markings, in padded arrays."""
