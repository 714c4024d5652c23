"""Helpers for nodes that handle English or Chinese text with code, and no model."""

from workbench.agents.language import condensed, is_chinese, sentences, terms
from workbench.agents.privacy import masked
from workbench.agents.untrusted import cleaned
from workbench.common.figures import citations, numbers

__all__ = [
    "citations",
    "cleaned",
    "condensed",
    "is_chinese",
    "masked",
    "numbers",
    "sentences",
    "terms",
]
