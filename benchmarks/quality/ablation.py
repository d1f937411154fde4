"""`AdaptiveGASP` without each of its parts, and with those that it does not keep."""

import jax.numpy as jnp
from search_tasks import BUILDING, DIGITS, PENDULUM

import neuroevo_jax as ne


class OutputBias(ne.Decoder):
    """The first node is constant, so that its weights out are the outputs' biases."""

    def code_arity(self, arity):
        return arity

    def decode(self, code, arity):
        constant = jnp.zeros(arity[0] + 1, "float32").at[-1].set(10)
        return code.with_weights(code.weights.at[: arity[0] + 1, 0].set(constant))


def uniform_weights(key, *arity):
    return (
        ne.MatrixOperators(initial_link_rate=1).first(key, 1, arity)[0].replace(activation="tanh")
    )


FULL = ne.AdaptiveGASP()
ARMS = {
    "As it is": FULL,
    "The paper's first weights": FULL.replace(first_fn=uniform_weights),
    "No Gaussian steps": FULL.replace(mutation_rate=0),
    "Crossover in place of differences": FULL.replace(difference_rate=0),
    "No elites": FULL.replace(num_elites=0, keep_species=False),
    "Species may die out": FULL.replace(keep_species=False),
    "No growing or shrinking": FULL.replace(add_node_rate=0, delete_node_rate=0),
    "Sigmoid nodes": FULL.replace(activation="sigmoid"),
    "With an output bias": ne.Decoded(FULL, OutputBias()),
}

if __name__ == "__main__":
    tasks = BUILDING, DIGITS, PENDULUM
    print("| AdaptiveGASP |", " | ".join(task.title for task in tasks), "|")
    for row in zip(ARMS, *(task.cells(ARMS, 10) for task in tasks), strict=True):
        print("|", " | ".join(row), "|")
