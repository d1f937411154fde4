"""Methods that keep several optima in one population."""
