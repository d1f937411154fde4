"""The one place that chooses how an operation runs: in a kernel, or by its plain definition.

A program's form is the kind of device that it is traced for. A CPU has the kernels if they were
built, and a card those in `plans.PLANS` if it has what they need. `NEUROEVO_JAX_KERNELS` overrides
that: "xla" for none, a CPU's build such as "avx2", or "emulator" for a CPU that acts as a card.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
from jax import lax

from neuroevo_jax.kernels.calls import Packet, Run, Shape
from neuroevo_jax.kernels.cpu import library
from neuroevo_jax.kernels.cuda import card, emulator, plans
from neuroevo_jax.kernels.derivatives import with_derivatives_of

T = TypeVar("T")
Form = Literal["cpu", "gpu", "emulator"]
VARIABLE = "NEUROEVO_JAX_KERNELS"

# `with forced_form("gpu"):` traces one form for any device. It is part of jit's cache key.
forced_form = jax.make_user_context(None)


@functools.cache
def _wanted() -> str | None:
    name = os.environ.get(VARIABLE) or None
    if name and name not in (choices := ["xla", *library.usable_builds(), "emulator"]):
        raise ValueError(f"{VARIABLE} must be one of {', '.join(choices)} here, got {name!r}")
    return name


@functools.cache
def cpu_build() -> str | None:
    """The build of the CPU's kernels, now loaded; None if there is none."""
    builds = [] if _wanted() == "xla" else library.usable_builds()
    if not builds:
        return None
    library.load(name := next((each for each in builds if each == _wanted()), builds[-1]))
    return name


@functools.cache
def _on_card(form: Form) -> Run | str:
    """What runs a card's kernels, or else why nothing does."""
    if form == "gpu" and _wanted() == "xla":
        return f"{VARIABLE} is xla"
    try:
        return functools.partial(plans.run, (emulator if form == "emulator" else card).target())
    except card.Unavailable as reason:
        return str(reason)


def _form_of(platform: str) -> Form:
    if forced_form.value:
        return forced_form.value
    return "gpu" if platform != "cpu" else "emulator" if _wanted() == "emulator" else "cpu"


def device_form(device: Any) -> Form:
    """The form of the programs that run on `device`."""
    return _form_of(device.platform)


def describe(device: Any) -> str:
    """The kernels that run on `device`, and why if they are not ours."""
    if (form := device_form(device)) == "cpu":
        reason = f"{VARIABLE} is xla" if _wanted() == "xla" else "ours were not built"
        return f"native {cpu_build()} kernels" if cpu_build() else f"XLA's kernels: {reason}"
    if isinstance(run := _on_card(form), str):
        return f"XLA's kernels: {run}"
    return "CUDA kernels" + " in the emulator" * (form == "emulator")


def in_form(form: Form | None, function: Callable[..., T]) -> Callable[..., T]:
    """`function`, which is traced in this form whenever it is called."""

    def call(*arguments: Any) -> T:
        with forced_form(form):
            return function(*arguments)

    return call


def by_platform(function: Callable[[], T]) -> T:
    """`function()` in the form of the platform that the program is compiled for.

    Under a user's own `jit` that is not known yet, and both forms are traced.
    """
    if forced_form.value:
        return function()
    on_cpu, on_others = (in_form(_form_of(each), function) for each in ("cpu", "gpu"))
    return lax.platform_dependent(cpu=on_cpu, default=on_others)


def is_on_cpu() -> bool:
    """Whether work is to be divided as suits a CPU. Only inside `by_platform`."""
    assert forced_form.value is not None
    return forced_form.value == "cpu"


def runner(kernel: str, shape: Shape | None = None) -> Run | None:
    """What runs this kernel, if anything does. Only inside `by_platform`.

    A forward pass gives the `shape` of its networks.
    """
    if is_on_cpu():
        return library.run if cpu_build() else None
    if kernel not in plans.PLANS or (shape and not plans.takes(shape)):
        return None
    run = _on_card(forced_form.value)
    return None if isinstance(run, str) else run


def either(
    kernel: str,
    native: Callable[..., T],
    plain: Callable[..., T],
    *arguments: Any,
    shape: Shape | None = None,
) -> T:
    """`native(run, *arguments)` where this kernel can run, and elsewhere `plain(*arguments)`.

    Derivatives are always the latter's.
    """
    arguments = jax.tree.map(jax.numpy.asarray, arguments)

    def chosen() -> T:
        if (run := runner(kernel, shape)) is None:
            return plain(*arguments)
        both = (in_form(forced_form.value, f) for f in (plain, functools.partial(native, run)))
        return with_derivatives_of(*both)(*arguments)

    return by_platform(chosen)


def scratch(packet: Packet) -> list[Any]:
    """The shapes of what the kernels need for a generation. Only inside `by_platform`."""
    return plans.scratch(packet) if not is_on_cpu() and runner("pack", packet.shape) else []
