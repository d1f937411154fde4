"""Write the tables of settings.md from the docstrings: `python docs/write_settings.py`.

Each table follows a comment such as `<!-- settings of DynNEAT beyond NEAT -->`. With "beyond", it
leaves out the settings that are the same there.
"""

import inspect
import operator
import re
from pathlib import Path

import neuroevo_jax as ne
from neuroevo_jax.core.settings import Explanation, explanations
from neuroevo_jax.core.words import split_docstring

PAGE = Path(__file__).with_name("settings.md")
_TABLE = re.compile(r"(<!-- settings of (\S+)(?: beyond (.+))? -->\n)(?:\n(?:\|.*\n)+)?")


def settings_of(name):
    owner = operator.attrgetter(name)(ne)
    if inspect.isclass(owner):
        return explanations(owner)
    _, meanings = split_docstring(owner.__doc__, "Args")
    return {
        name: Explanation("" if each.default is each.empty else repr(each.default), meanings[name])
        for name, each in inspect.signature(owner).parameters.items()
    }


def table(found):
    comment, owner, others = found.groups()
    known = [settings_of(other) for other in (others or "").split()]
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, own in settings_of(owner).items():
        alike = [each[name] for each in known if name in each]
        if own in alike or own.meaning == "As for `run`.":
            continue
        # A default that follows the size adds a sentence to the meaning.
        is_explained = any(other.meaning.startswith(own.meaning) for other in alike)
        default = own.default and f"`{own.default}`"
        rows.append(f"| `{name}` | {default} | {'As above.' if is_explained else own.meaning} |")
    return "\n".join([comment, *rows, ""])


def written():
    """The page with its tables up to date."""
    return _TABLE.sub(table, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(written(), "utf-8")
