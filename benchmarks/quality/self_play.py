"""Tic-tac-toe by self-play alone, and what the hall of fame does in a game with cycles."""

import argparse
import itertools

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne

GAME = ne.problems.TicTacToe()


class RandomPlayer:
    def __init__(self, key):
        self.key = key

    def initial_state(self):
        return 0

    def step(self, turn, board):
        return turn + 1, jax.random.uniform(jax.random.fold_in(self.key, turn), (9,))


def _share_lost(network, key, generation):
    def both_seats(key):
        other = RandomPlayer(key)
        return jnp.stack([GAME.game(network, other, key) < 0, GAME.game(other, network, key) > 0])

    return jax.vmap(both_seats)(jax.random.split(key, 2000)).mean()


def blotto(first, second, key):
    """Each spreads one army over five fields, and takes those where it has more."""
    armies = [jax.nn.softmax(player(jnp.ones(1))) for player in (first, second)]
    return jnp.sign(armies[0] - armies[1]).mean()


def numbers(first, second, key):
    """Each names three numbers. The pair that is closest decides, and the higher of those wins."""
    gaps = first(jnp.ones(1)) - second(jnp.ones(1))
    return jnp.sign(gaps[jnp.abs(gaps).argmin()])


def forgetting(game, size, num_champions, seed):
    """The last generation's mean score against its earlier champions, and the share it loses to."""
    match = ne.Match(
        game, 1, size, num_strangers=0, num_champions=num_champions, num_rivals=16 - num_champions
    )
    games = ne.run(ne.NEAT(), match, 300, seed).tournament
    is_last = games.generations == 300
    scores = games.scores[np.ix_(is_last, ~is_last)]
    return scores.mean(), (scores < 0).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--generations", type=int, default=1000)
    parser.add_argument("--population-size", type=int, default=150)
    options = parser.parse_args()
    for (game, size), number in itertools.product(((numbers, 3), (blotto, 5)), (0, 12)):
        found = np.array(
            [forgetting(game, size, number, seed) for seed in range(3 * options.seeds)]
        )
        means, errors = found.mean(axis=0), found.std(axis=0, ddof=1) / np.sqrt(len(found))
        print(f"{game.__name__}, {number} of 16 opponents from the hall:", end=" ")
        print(f"score {means[0]:.3f} ± {errors[0]:.3f}, loses to {means[1]:.1%} ± {errors[1]:.1%}")
    search, measure = (
        ne.NEAT(population_size=options.population_size),
        ne.Objective(_share_lost, 9, 9),
    )
    for seed in range(options.seeds):
        result = ne.run(search, GAME, options.generations, seed)
        lost = ne.evaluate(result.best, measure)
        print(
            f"Tic-tac-toe, seed {seed}: loses {lost:.1%}, after {result.seconds:.0f} s", flush=True
        )
