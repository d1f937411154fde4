"""The figures of `neuroevo-jax bench` as a table and a plot."""

from typing import Any

from neuroevo_jax.bench.ladder import Case, Work

_HEADING = (
    "algorithm   runs    genomes  hidden  links    genomes/s  ms a generation (quartiles)"
    "  compile s  peak GB  of the limit"
)


def title(machine: dict[str, Any]) -> str:
    """The hardware in one line."""
    return "{device}, {kernels}; {processor}, {cores} cores; JAX {jax}".format(**machine)


def preamble(machine: dict[str, Any], work: Work) -> str:
    """What is measured, and the table's heading."""
    return (
        f"{title(machine)}\n"
        f"{work.generations} generations on {work.rows:,} simulated rows, as the median of "
        f"{work.repeats} repeats. A sweep's time is for all its runs.\n"
        f"The limit is the {machine['multiply_adds_per_second'] / 1e9:,.0f} billion multiply-adds "
        "a second that this device does in a large float32 matrix product.\n"
        "Each link on each row counts as one; activations and breeding count as none.\n\n"
        f"{_HEADING}"
    )


def table_row(case: Case) -> str:
    """One line of the table."""
    median, low, high = (1e3 * seconds for seconds in case["generation_seconds"].values())
    spread, peak = f"{median:.2f} ({low:.2f}-{high:.2f})", case["peak_bytes"] or float("nan")
    return (
        f"{case['algorithm']:9}{case['runs']:>7,}{case['population_size']:>11,}"
        f"{case['mean_hidden']:>8.1f}{case['mean_links']:>7.0f}"
        f"{case['genomes_per_second']:>13,.0f}{spread:>29}{case['compile_seconds']:>11.1f}"
        f"{peak / 1e9:>9.2f}{case['share_of_product_rate']:>14.1%}"
    )


def stage_table(rungs: list[Case]) -> str:
    """Each stage's median milliseconds, and half the range between its quartiles."""
    lines = [f"{'ms a stage':21}" + "".join(f"{stage:>18}" for stage in rungs[0]["stage_seconds"])]
    for rung in rungs:
        cells = [
            f"{1e3 * s['median']:.2f} +-{500 * (s['high'] - s['low']):.2f}".rjust(18)
            for s in rung["stage_seconds"].values()
        ]
        lines.append(f"{rung['algorithm']:9}{rung['population_size']:>12,}{''.join(cells)}")
    return "\n".join(lines)


def figure(rungs: list[Case], sweeps: list[Case], title: str) -> Any:
    """Throughput against the number of genomes, and each stage's time if that was measured."""
    from matplotlib.figure import Figure

    from neuroevo_jax.plot.style import labelled_axes, line_style, literal

    names = list(dict.fromkeys(rung["algorithm"] for rung in rungs))
    num_panels = len(names) if "stage_seconds" in rungs[0] else 0
    page = Figure((7 + 4 * num_panels, 4), layout="constrained")
    page.suptitle(literal(title))
    overall, *panels = page.subplots(1, 1 + num_panels, squeeze=False)[0]
    labelled_axes(overall, "genomes in a generation", "genomes a second")
    for index, name in enumerate(names):
        for cases, marker, label in ((rungs, "o", name), (sweeps, "s", f"{name}, a sweep")):
            if own := [case for case in cases if case["algorithm"] == name]:
                sizes = [case["runs"] * case["population_size"] for case in own]
                speeds = [case["genomes_per_second"] for case in own]
                overall.semilogx(sizes, speeds, marker=marker, label=label, **line_style(index))
    overall.set_ylim(bottom=0)
    overall.legend()
    for name, ax in zip(names, panels, strict=False):
        own = [rung for rung in rungs if rung["algorithm"] == name]
        sizes = [rung["population_size"] for rung in own]
        labelled_axes(ax, "population size", "microseconds a genome").set_title(f"{name}'s stages")
        for number, stage in enumerate(own[0]["stage_seconds"]):
            times = [1e6 * r["stage_seconds"][stage]["median"] / r["population_size"] for r in own]
            ax.loglog(sizes, times, marker=".", label=stage, **line_style(number))
    if panels:
        page.legend(handles=panels[0].lines, loc="outside right center")
    return page
