"""Whole programs: executable, library and object files."""

from .binary import Binary, Function, Section, is_binary, load_binary
