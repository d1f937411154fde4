"""A building's hourly electricity use, real and simulated.

The real data are problem A of ASHRAE's 1993 Great Energy Predictor Shootout (Kreider and Haberl),
as coded in Lutz Prechelt's Proben1.
"""

import hashlib

import numpy as np

from neuroevo_jax.datasets.download import fetch
from neuroevo_jax.datasets.proben1 import read_proben1
from neuroevo_jax.problems import Regression

URL = (
    "https://raw.githubusercontent.com/jeffheaton/proben1/"
    "1c63a400c5811fdd924510e08ccdba631d118c96/building/building1.dt"
)
SHA256 = "2772b20fb4209cd2e9eeb1f19e388b7c85cf93bd71dec882c5954be16806bec1"
# Of the 2,000 rows in use as little-endian float64, so that any spelling of the file passes.
_ROWS_SHA256 = "2e0d93cf283f8292d1ed67a672d5fb3c2b885fad1bfc81023f6a0dbbdd9b7478"
_NUM_TRAIN, _NUM_ROWS = 1400, 2000
_INPUT_NAMES = (
    *(f"day {day}" for day in range(1, 8)),
    *("hours from noon", "hour", "before noon", "temperature", "humidity", "solar", "wind"),
)


def _split(x: np.ndarray, y: np.ndarray, target: str) -> tuple[Regression, Regression]:
    def problem(rows: slice) -> Regression:
        names = {"input_names": _INPUT_NAMES, "output_names": (target,)}
        return Regression(x[rows], y[rows], scale=False, reciprocal=True, **names)  # type: ignore[arg-type]

    return problem(slice(_NUM_TRAIN)), problem(slice(_NUM_TRAIN, _NUM_ROWS))


def building() -> tuple[Regression, Regression]:
    """The GASP paper's problem: 1,400 training and 600 test hours, 14 inputs, one output.

    The data are unscaled, and fitness is `1 / (1 + MSE)`. `building1.dt` is read from the folder
    in `NEUROEVO_JAX_DATA` or from the user's cache, and is downloaded if it is in neither.
    """
    path = fetch("building1.dt", URL, SHA256)
    data = read_proben1(path)
    rows = np.hstack([data.x, data.y[:, :1]])[:_NUM_ROWS]
    if hashlib.sha256(rows.astype("<f8").tobytes()).hexdigest() != _ROWS_SHA256:
        raise ValueError(f"{path} holds other numbers than Proben1's building1; get it from {URL}")
    return _split(data.x, data.y[:, 0], "electricity")


def simulated_building(seed: int = 0) -> tuple[Regression, Regression]:
    """Simulated data with the layout of `building()`. They need no file, and measure nothing."""
    random = np.random.default_rng(seed)
    time = np.arange(_NUM_ROWS)
    day, hour = time // 24 % 7, time % 24

    def weather(mean: float, spread: float, hours: int) -> np.ndarray:
        noise = random.normal(size=_NUM_ROWS + hours - 1)
        return mean + spread * np.convolve(noise, np.ones(hours), "valid") / np.sqrt(hours)

    daylight = np.maximum(np.sin(np.pi * (hour - 6) / 13), 0)
    solar = daylight * weather(0.55, 0.15, 24).clip(0.1, 0.9)
    temperature = (weather(0.6, 0.1, 72) + 0.2 * solar).clip(0, 1)
    humidity, wind = weather(0.5, 0.18, 48).clip(0, 1), weather(0.25, 0.1, 6).clip(0, 1)
    clock = [abs(hour - 12) / 12, hour / 11.5 - 1, np.where(hour < 12, 1, -1)]
    x = np.column_stack([np.eye(7)[day], *clock, temperature, humidity, solar, wind])

    occupied = np.exp(-(((hour - 14) / 5.5) ** 4)) * np.where(np.isin(day, (1, 2)), 0.25, 1)
    cooling = np.maximum(temperature - 0.55, 0) * (0.5 + humidity)
    y = 0.33 + 0.27 * occupied + 0.2 * cooling + random.normal(0, 0.015, _NUM_ROWS)
    return _split(x, y, "simulated electricity")
