"""Algorithms that stand around another."""
