"""Choosing and measuring a run's winner, without luck."""
