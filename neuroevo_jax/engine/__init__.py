"""The one compiled step, and the runs, results and files that are built on it."""
