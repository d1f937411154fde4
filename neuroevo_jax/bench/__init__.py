"""Measuring throughput on the device at hand."""
