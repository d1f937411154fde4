"""The `neuroevo-jax` command. Its modules import JAX only once a command runs."""

import atexit
import functools
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from neuroevo_jax import __version__
from neuroevo_jax.cli import bench, fit, models, reproduce, run, sweep
from neuroevo_jax.core.words import own_notes

_UsageError: Any = typer.BadParameter.__base__  # typer has no public name for it


def _at_home(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with `~` expanded in its paths, which a shell leaves after `--out=`."""

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        paths = {
            n: Path(os.path.expanduser(v)) for n, v in arguments.items() if isinstance(v, Path)
        }
        command(**arguments | paths)

    return call


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (
    run.run,
    sweep.sweep,
    reproduce.reproduce,
    bench.bench,
    fit.fit,
    models.predict,
    models.export,
):
    app.command()(_at_home(_command))


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Evolve the weights and structure of neural networks."""
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def _report(kind: str, message: Any) -> None:
    notes = own_notes(message)
    print(f"{kind}: {'. '.join([' '.join(str(message).splitlines()), *notes])}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A user's mistake gives one line and a non-zero exit."""
    if arguments is None:
        # The process is ours. Searching JAX's objects for garbage would take a third of a run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("warning", message)
        try:
            status = app(arguments, prog_name="neuroevo-jax", standalone_mode=False)
        except _UsageError as error:
            _report("error", error.format_message())
            status = 2
        except (ValueError, OSError, ImportError) as error:
            _report("error", error)
            status = 1
        except (typer.Abort, KeyboardInterrupt):
            status = 130
    sys.exit(status or 0)
