"""MAP-Elites: the best genome for each kind of behaviour."""
