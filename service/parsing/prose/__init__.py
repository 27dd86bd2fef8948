"""Parses definitions written as prose: text to sentences, sentences to clauses, and clauses to entries."""

from service.parsing.prose.model_parser import LanguageModel
from service.parsing.prose.parser import describe_unresolved, parse_text, require_lists

__all__ = ["LanguageModel", "describe_unresolved", "parse_text", "require_lists"]
