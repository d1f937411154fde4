"""Genome types, and the `Model` that puts one to use."""
