"""What a run runs on: devices, processes, the limits of the machine, and signals."""
