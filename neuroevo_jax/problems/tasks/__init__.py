"""The benchmark tasks of the papers."""
