"""The Python API, which mirrors the commands. The package `mcsynth` offers the same names."""

from importlib import import_module
from typing import TYPE_CHECKING

from .variables import variables  # not on first use: its module has the same name

# Each module loads when one of its names is first used, so that commands start sooner.
_NAMES = {
    "..errors": "InputError",
    "..rewrite.findings": "Finding",
    ".context": "ContextOptions",
    ".options": "SearchOptions",
    ".patching": "PatchOptions patch",
    ".programs": "FileOptions check rewrite_file scan",
    ".reports": "Checked Patched RewrittenAssembly RewrittenBinary RewrittenFunctions Scanned",
    ".results": "Lifted Listing Optimized Result Synthesized Verified",
    ".routines": "Rebuilt RoutineOptions slice specialize",
    ".rules": "LearningOptions PackReport check_rules learn_rules show_rules",
    ".sources": "Source",
    ".synthesis": "optimize synthesize",
    ".variables": "variables",
    ".verification": "lift verify",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from ..errors import InputError
    from ..rewrite.findings import Finding
    from .context import ContextOptions
    from .options import SearchOptions
    from .patching import PatchOptions, patch
    from .programs import FileOptions, check, rewrite_file, scan
    from .reports import (
        Checked,
        Patched,
        RewrittenAssembly,
        RewrittenBinary,
        RewrittenFunctions,
        Scanned,
    )
    from .results import Lifted, Listing, Optimized, Result, Synthesized, Verified
    from .routines import Rebuilt, RoutineOptions, slice, specialize
    from .rules import LearningOptions, PackReport, check_rules, learn_rules, show_rules
    from .sources import Source
    from .synthesis import optimize, synthesize
    from .verification import lift, verify
else:
    __all__ = sorted(_HOMES.keys() - {"slice"})  # which would hide the built-in

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'mcsynth' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
