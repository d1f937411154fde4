"""A film of one episode."""

import base64
import contextlib
import io
from typing import Any

import numpy as np
from PIL import Image

from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.files.paths import PathLike, replacing
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.plot.networks import as_model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.evaluation import check_problem
from neuroevo_jax.results.result import Result

# A GIF counts in hundredths of a second, and viewers slow down one that is much faster than this.
_MIN_MILLISECONDS = 40
_MAX_SECONDS = 120
_MAX_PIXELS = 640


class Film:
    """An animated GIF, which a notebook shows.

    Attributes:
        gif: The file's bytes.
        num_steps: The steps of the episode that it covers.
    """

    def __init__(self, gif: bytes, num_steps: int) -> None:
        self.gif, self.num_steps = gif, num_steps

    def save(self, path: PathLike) -> None:
        """Write the GIF."""
        with replacing(path) as file:
            file.write(self.gif)

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="An episode of {self.num_steps} steps">'

    def __repr__(self) -> str:
        return f"Film({self.num_steps} steps, {len(self.gif) / 1e3:,.0f} kB)"


def _frame(picture: Any) -> Image.Image:
    if np.ndim(picture) != 3:
        raise ValueError('the environment draws no pictures; it needs the render mode "rgb_array"')
    image = Image.fromarray(np.asarray(picture, np.uint8)).convert("RGB")
    image.thumbnail((_MAX_PIXELS, _MAX_PIXELS))
    return image.quantize(method=Image.Quantize.FASTOCTREE)


def film(
    model: Result | Model | Genome,
    problem: Problem,
    path: PathLike | None = None,
    *,
    seed: int = 0,
    seconds: float = 20,
) -> Film:
    """An episode of a Gymnasium task or of double pole, in real time.

    Args:
        model: One network, or a result for its best.
        problem: The task.
        path: If given, the GIF is written there.
        seed: The episode's seed.
        seconds: Where the film is cut; at most 120.
    """
    check_problem("problem", problem)
    if path is not None and not str(path).lower().endswith(".gif"):
        raise ValueError(f"a film is a GIF, so its name must end in .gif; got {path}")
    model, limit = as_model(model), 1000 * check_number("seconds", seconds, 0.1, _MAX_SECONDS)
    model = model.replace(genome=model.genome.matching(*problem.arity))
    frames: list[Image.Image] = []
    starts: list[float] = []
    now, num_steps = 0.0, 0
    with contextlib.closing(problem.scenes(model, check_count("seed", seed, 0))) as scenes:
        for scene in scenes:
            if not frames or round(now, -1) >= starts[-1] + _MIN_MILLISECONDS:
                frames.append(_frame(scene.draw()))
                starts.append(round(now, -1))
            now, num_steps = now + 1000 * scene.seconds, num_steps + 1
            if now >= limit:
                break
    durations = np.diff([*starts, now]).clip(_MIN_MILLISECONDS).tolist()
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    made = Film(gif.getvalue(), num_steps)
    if path is not None:
        made.save(path)
    return made
