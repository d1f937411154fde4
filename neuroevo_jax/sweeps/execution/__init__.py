"""Carrying a sweep out: its stacks, its lanes and its checkpoint."""
