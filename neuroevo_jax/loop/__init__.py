"""A generation, and the loop that makes a run of them."""
