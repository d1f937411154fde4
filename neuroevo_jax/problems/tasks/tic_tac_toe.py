"""Tic-tac-toe, for self-play."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.problems.match import Match

_SQUARES = np.arange(9).reshape(3, 3)
_LINES = np.vstack([_SQUARES, _SQUARES.T, _SQUARES.diagonal(), _SQUARES[::-1].diagonal()])


def play(first: Any, second: Any, key: Array) -> Array:
    """1 if `first` wins, -1 if `second` does, and 0 for a draw."""
    board, score, players = jnp.zeros(9, jnp.float32), jnp.float32(0), (first, second)
    states = [player.initial_state() for player in players]
    for turn in range(9):
        seat, mark = turn % 2, 1 - 2 * (turn % 2)
        states[seat], wishes = players[seat].step(states[seat], mark * board)
        square = jnp.where(board == 0, jnp.nan_to_num(wishes), -jnp.inf).argmax()
        board = jnp.where(jnp.arange(9) == square, mark, board)
        has_line = (mark * board[_LINES].sum(axis=1) == 3).any()
        score = jnp.where((score == 0) & has_line, mark, score)
    return score


class TicTacToe(Match):
    """A player sees its own marks as 1 and the other's as -1, and takes its highest free square."""

    game: Callable[..., Any] = static(default=play)
    num_inputs: int = static(default=9)
    num_outputs: int = static(default=9)

    @staticmethod
    def random_player(board: Array, key: Array) -> Array:
        """An opponent for `test=`, which takes any free square."""
        return jax.random.uniform(key, board.shape)

    def __repr__(self) -> str:
        return "TicTacToe()"
