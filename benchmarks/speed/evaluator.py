"""`ne.evaluate` against plain `vmap`, on 8,192 genomes of 1-14 hidden nodes and 1,400 rows."""

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side

SIZE = 8192


@jax.jit
def plain_vmap(weights, x, y):
    def error(matrix):
        hidden = jax.nn.sigmoid(jnp.dot(x, matrix[:14], precision="highest") + matrix[14])
        return jnp.mean((jnp.dot(hidden, matrix[15], precision="highest") - y) ** 2)

    return 1 / (1 + jax.vmap(error)(weights))


def main():
    train, _ = ne.datasets.simulated_building()
    algorithm = ne.GASP(population_size=SIZE)
    population = algorithm.ask(algorithm.init(jax.random.key(0), 14, 1))
    x, y = jnp.asarray(train.x), jnp.asarray(train.y[:, 0])
    forms = {
        "plain vmap": lambda: plain_vmap(population.weights, x, y),
        "ne.evaluate": lambda: ne.evaluate(population, train),
    }
    np.testing.assert_allclose(*(form() for form in forms.values()), rtol=1e-5)
    times = time_side_by_side(forms, repeats=9)
    print(describe_machine())
    print(f"{SIZE:,} genomes, {population.num_hidden.mean():.1f} hidden nodes on average")
    for name, timing in times.items():
        print(f"{name:12} {timing}")
    print(f"ratio {times['plain vmap'].median / times['ne.evaluate'].median:.1f}")


if __name__ == "__main__":
    main()
