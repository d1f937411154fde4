"""Genome types, each with its network and its operators."""
