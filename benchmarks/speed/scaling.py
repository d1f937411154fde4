"""How the time for a genome and for a row changes with the population and the data."""

from neuroevo_jax.bench.ladder import in_fresh_process

SERIES = [
    ("GASP", [(10_000, 1400), (1_000_000, 1400)]),
    ("NEAT", [(1000, 1400), (100_000, 1400)]),
    ("GASP", [(1000, 1400), (1000, 140_000)]),
    ("NEAT", [(1000, 1400), (1000, 140_000)]),
]

if __name__ == "__main__":
    for name, sizes in SERIES:
        costs = []
        for population_size, rows in sizes:
            rung = in_fresh_process("measure", name, population_size, rows, 3, 3, False)
            costs.append(1e9 / rung["genomes_per_second"] / rows)
            print(
                f"{name} {population_size:>9,} genomes, {rows:>7,} rows: {costs[-1]:.2f} ns for a "
                f"genome and row, {rung['mean_hidden']:.1f} hidden nodes, "
                f"peak {rung['peak_bytes'] / 1e9:.2f} GB"
            )
        print(f"  ratio {costs[1] / costs[0]:.2f}", flush=True)
