"""Finishing weights by gradient descent."""
