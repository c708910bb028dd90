"""Synthesize the cheapest machine code that is proved to meet a specification.

The API is `synthesize`, `optimize`, `lift`, `verify` and `variables`; see `mcsynth.api`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:
    # The API loads on first use, so that importing one module of the package stays cheap.
    def __getattr__(name):
        is_module = name.isidentifier() and find_spec(f"{__name__}.{name}")
        if name == "__all__" or not (is_module or name.startswith("_")):
            return getattr(import_module(".api", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__getattr__("__all__")]
