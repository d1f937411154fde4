"""Parts of messages. The command imports this before JAX."""

from typing import Any


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,400 rows"."""
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"


def network_size(model: Any) -> str:
    """One model's hidden nodes and links."""
    return f"{counted(model.num_hidden, 'hidden node')}, {counted(model.num_links, 'link')}"


def own_notes(error: Any) -> list[str]:
    """An error's notes, without the one that JAX adds about its traceback."""
    return [note for note in getattr(error, "__notes__", ()) if "JAX_TRACEBACK" not in note]
