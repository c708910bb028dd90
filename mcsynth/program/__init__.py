"""Whole programs: their files, control flow, liveness, windows, profiles and certificates."""

from .binary import is_binary, load_binary
from .image import Binary
