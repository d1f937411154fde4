"""The cases of interfaces.py."""

from cases import searching, scoring, studying, models, tables  # noqa: F401, I001
from cases.common import CASES

__all__ = ["CASES"]
