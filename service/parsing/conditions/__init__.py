"""Compiles each entry into a visual subject and exact conditions. docs/rules.md describes the language."""

from service.parsing.conditions.compiler import compile_definitions
from service.parsing.conditions.entries import CompiledEntry, compile_entry
from service.parsing.conditions.geometry_warnings import update_geometry_warnings
from service.parsing.conditions.schedules import find_schedule_spans

__all__ = ["CompiledEntry", "compile_definitions", "compile_entry", "find_schedule_spans", "update_geometry_warnings"]
