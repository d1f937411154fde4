"""Numbers in sentences."""

from typing import Any


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,400 rows"."""
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"


def network_size(model: Any) -> str:
    """One model's hidden nodes and links."""
    return f"{counted(model.num_hidden, 'hidden node')}, {counted(model.num_links, 'link')}"
