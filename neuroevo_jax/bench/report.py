"""The ladder's figures as a table and a plot."""

from typing import Any

Rung = dict[str, Any]

HEADING = (
    "algorithm     genomes  hidden  links    genomes/s  ms a generation (quartiles)"
    "  compile s  peak GB  of product rate"
)


def table_row(rung: Rung) -> str:
    """One line under `HEADING`."""
    median, low, high = (1e3 * seconds for seconds in rung["generation_seconds"].values())
    spread, peak = (
        f"{median:.2f} ({low:.2f}-{high:.2f})",
        (rung["peak_bytes"] or float("nan")) / 1e9,
    )
    return (
        f"{rung['algorithm']:9}{rung['population_size']:>12,}{rung['mean_hidden']:>8.1f}"
        f"{rung['mean_links']:>7.0f}{rung['genomes_per_second']:>13,.0f}{spread:>29}"
        f"{rung['compile_seconds']:>11.1f}{peak:>9.2f}{rung['share_of_product_rate']:>17.1%}"
    )


def stage_table(rungs: list[Rung]) -> str:
    """Each stage's median milliseconds, and half the range between its quartiles."""
    lines = [f"{'ms a stage':21}" + "".join(f"{stage:>18}" for stage in rungs[0]["stage_seconds"])]
    for rung in rungs:
        cells = [
            f"{1e3 * s['median']:.2f} +-{500 * (s['high'] - s['low']):.2f}".rjust(18)
            for s in rung["stage_seconds"].values()
        ]
        lines.append(f"{rung['algorithm']:9}{rung['population_size']:>12,}{''.join(cells)}")
    return "\n".join(lines)


def figure(rungs: list[Rung], title: str) -> Any:
    """Throughput against population size, and each stage's time for a genome."""
    from matplotlib.figure import Figure

    from neuroevo_jax.plot.style import labelled_axes, line_style, literal

    names = list(dict.fromkeys(rung["algorithm"] for rung in rungs))
    page = Figure((4.2 * (1 + len(names)), 4), layout="constrained")
    page.suptitle(literal(title))
    overall, *panels = page.subplots(1, 1 + len(names))
    labelled_axes(overall, "population size", "genomes a second, whole generations")
    for index, (name, ax) in enumerate(zip(names, panels, strict=True)):
        own = [rung for rung in rungs if rung["algorithm"] == name]
        sizes = [rung["population_size"] for rung in own]
        speeds = [rung["genomes_per_second"] for rung in own]
        overall.semilogx(sizes, speeds, marker="o", label=name, **line_style(index))
        labelled_axes(ax, "population size", "microseconds a genome").set_title(f"{name}'s stages")
        for number, stage in enumerate(own[0]["stage_seconds"]):
            times = [1e6 * r["stage_seconds"][stage]["median"] / r["population_size"] for r in own]
            ax.loglog(sizes, times, marker=".", label=stage, **line_style(number))
    overall.set_ylim(bottom=0)
    overall.legend()
    page.legend(handles=panels[0].lines, loc="outside right center")
    return page
