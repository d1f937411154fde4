"""Parts of messages. The command imports this before JAX."""

import difflib
import inspect
import re
from collections.abc import Collection
from typing import Any


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,400 rows"."""
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"


def suggestion(name: str, known: Collection[str]) -> str:
    """What to tell someone who gave a wrong name: the nearest known one, or else all of them."""
    near = [each for each in known if name in re.split("[_-]", each)]
    if not 0 < len(near) <= 4:
        near = difflib.get_close_matches(str(name), known, 1, cutoff=0.75)
    return f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}"


def split_docstring(docstring: str | None, section: str) -> tuple[str, dict[str, str]]:
    """The text before a last section such as "Attributes", and what that says of each name."""
    text, _, listing = inspect.cleandoc(docstring or "").partition(f"\n\n{section}:\n")
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", listing, re.MULTILINE)
    return text, {name: " ".join(meaning.split()) for name, meaning in entries}


def network_size(model: Any) -> str:
    """One model's hidden nodes and links."""
    return f"{counted(model.num_hidden, 'hidden node')}, {counted(model.num_links, 'link')}"


def own_notes(error: Any) -> list[str]:
    """An error's notes, without the one that JAX adds about its traceback."""
    return [note for note in getattr(error, "__notes__", ()) if "JAX_TRACEBACK" not in note]
