"""Checkpoints, and the check of their code."""
