"""The examples in the README, the docs and the notebooks run, and the reference is complete."""

import importlib.util
import inspect
import json
import re
import runpy
import sys

import matplotlib.pyplot as plt
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core.settings import Settings, flat_settings
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted((ROOT / "tests" / "released").glob("*.md"))
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
EXPORTED = [getattr(module, name) for module in (ne, ne.problems) for name in module.__all__]
DOCUMENTED = [kind for kind in EXPORTED if inspect.isclass(kind) and issubclass(kind, Settings)]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


def execute(blocks):
    scope = {"__name__": "example"}
    for block in blocks:
        for module in ("gymnax", "gymnasium", "sklearn", "onnx", "tensorboardX"):
            if re.search({"gymnax": r"Control\("}.get(module, module), block):
                pytest.importorskip(module)
        exec(block, scope)
    plt.close("all")
    return scope


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute(python_blocks(page))["ne"] is ne


@pytest.mark.slow
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_the_examples_of_released_docs_still_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute(python_blocks(path))["ne"] is ne


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_at_reduced_size_and_hold_their_pictures(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEUROEVO_JAX_QUICK", "1")
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    assert execute("".join(cell["source"]) for cell in cells)["QUICK"]
    assert any(
        "image/png" in output.get("data", {}) for cell in cells for output in cell["outputs"]
    )


def test_every_setting_is_listed_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    kinds = [getattr(ne, name) for name in ne.__all__]
    kinds = [k for k in kinds if inspect.isclass(k) and issubclass(k, ne.Algorithm)]
    if importlib.util.find_spec("evosax") is None:
        kinds.remove(ne.Strategy)
    for kind in (*kinds, ne.Refinement, ne.problems.MovingPeaks):
        settings = (
            kind(ne.GASP()) if kind in (ne.Islands, ne.Pareto, ne.Novelty, ne.MapElites) else None
        )
        settings = settings or (kind() if kind is not ne.Decoded else ne.GASP())
        for name in set(flat_settings(settings)) - {"algorithm"}:
            shown = getattr(settings, name)
            shown = type(shown)() if name == "operators" else shown
            assert f"| `{name}` | `{shown!r}` |" in page, (kind, name)


def test_the_page_of_settings_is_written_from_what_help_shows():
    script = runpy.run_path(str(ROOT / "docs" / "write_settings.py"))
    assert script["written"]() == script["PAGE"].read_text("utf-8"), "run docs/write_settings.py"


@pytest.mark.parametrize("kind", DOCUMENTED, ids=lambda kind: kind.__name__)
def test_help_explains_every_setting(kind):
    shown = " ".join(kind.__doc__.split())
    for name, parameter in inspect.signature(kind).parameters.items():
        is_part = isinstance(parameter.default, Settings)
        default = parameter.default
        default = "" if default is parameter.empty or is_part else f" = {default!r}"
        assert re.search(rf" {re.escape(name + default)}( = \w+\(\))? [A-Z`]", shown), name


@pytest.mark.parametrize(
    ("mistake", "wanted"),
    [
        (lambda: ne.NEAT(mutaton_rate=1), "mutation_rate"),
        (lambda: ne.GASP().replace(populationsize=9), "population_size"),
        (lambda: ne.Islands(ne.NEAT(), add_nodes_rate=0), "add_node_rate"),
        (lambda: ne.GraphOperators(recurent=True), "recurrent"),
        (lambda: ne.NEAT(activation="relu"), "activation_rate or hidden_activation or output_.*"),
        (lambda: ne.Refinement(step=3), "steps"),
        (lambda: ne.NEAT().in_use("survival"), "survival_rate"),
        (lambda: ne.grid(ne.NEAT(), weight_steps=[1]), "weight_step"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_one(mistake, wanted):
    with pytest.raises((TypeError, ValueError), match=rf"did you mean {wanted}\?"):
        mistake()


def test_a_users_class_keeps_its_docstring_and_its_constructor():
    class Mine(ne.Operators):
        """Mine.

        Attributes:
            width (float): Typed.

        Example:
            Mine(half=2)
        """

        width: float = 1.0

        def __init__(self, half=1):
            object.__setattr__(self, "width", 2 * half)

    assert Mine(half=2).width == 4
    assert all(part in Mine.__doc__ for part in ("(float): Typed.", "Mine(half=2)", "mutate_fn"))


def test_every_public_name_has_a_docstring():
    for module in (ne, ne.datasets, ne.diversity, ne.papers, ne.plot, ne.problems):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)


@pytest.mark.parametrize("name", ["run", "sweep", "reproduce", "bench", "fit", "predict", "export"])
def test_every_flag_is_documented(capsys, name):
    status, output, _ = command(capsys, name, "--help")
    page = (ROOT / "docs" / "command.md").read_text("utf-8")
    assert status == 0
    assert [flag for flag in re.findall(r"^  (--[a-z-]+)", output, re.M) if flag not in page] == []


def test_a_missing_extra_names_its_install_command(monkeypatch, tmp_path):
    from neuroevo_jax.fitting.reading import read_table

    model = ne.Model(ne.MatrixGenome([[1], [1], [1]], 1))
    (tmp_path / "a.xlsx").touch()
    for module, extra, use in [
        ("onnx", "onnx", model.to_onnx),
        ("openpyxl", "excel", lambda: read_table(tmp_path / "a.xlsx")),
        ("gymnax", "control", lambda: ne.problems.Control("Acrobot-v1")),
        ("sklearn", "sklearn", lambda: __import__("neuroevo_jax.sklearn")),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        monkeypatch.delitem(sys.modules, "neuroevo_jax.sklearn", raising=False)
        with pytest.raises(ImportError, match=re.escape(f'pip install ".[{extra}]"')):
            use()
