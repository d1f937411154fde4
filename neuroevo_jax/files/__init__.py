"""Writing files safely, and the folder in which compiled code is kept."""
