"""Numba's compiler as the kernels use it, with a cache that is safe to share and to interrupt."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.environment import Environment
from numba.core.serialize import dumps

from ..errors import InputError
from ..files import write_atomically

Function = TypeVar("Function", bound=Callable[..., Any])

# Nothing counts references to arrays, so compiled code may not allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compiled when Python first calls it, and cached on disk. Threads may run it at once."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def internal(function: Function) -> Function:
    """For compiled callers only, which saves compiling a way in from Python.

    What is declared `int` has 64 bits, or Numba would compile it again for each kind of integer.
    """
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    template, declared = dispatcher.get_call_template, list(function.__annotations__.values())

    def widened(given: Any, keywords: Any) -> Any:
        pairs = zip(given, declared, strict=False)
        return template([numba.int64 if kind is int else each for each, kind in pairs], keywords)

    dispatcher.get_call_template = widened
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def marker(module: str, word: int) -> Path | None:
    """The file that says that a module is all compiled; `None` if nothing can be cached."""
    for dispatcher in _dispatchers(module):
        if isinstance(dispatcher._cache, _Cache) and dispatcher.py_func.__module__ == module:
            path: Path = dispatcher._cache.path("done", word, dispatcher.targetctx)
            return path
    return None


class _Cache(FunctionCache):  # type: ignore[misc]
    """Each file is named after all that its code depends on.

    Numba's own index is written apart from its numbered files, so a second process or a kill can
    leave it pointing at other code. It also watches only the function's own source file.
    """

    def path(self, name: str, variant: object, context: Any) -> Path:
        module = self._py_func.__module__
        built_for = variant, context.codegen().magic_tuple(), numba.__version__, sys.version
        parts = module.rpartition(".")[2], _checksum(module), name, _digest(built_for), "nbc"
        return Path(self.cache_path, ".".join(parts))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's would first import its whole compiler, which doubles the time to load.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            data = self.path(self._py_func.__name__, signature, context).read_bytes()
            return self._impl.rebuild(context, pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self.path(self._py_func.__name__, signature, result.target_context)
        module, checksum, *_ = path.name.split(".")
        # Helpers' environments hold Python objects, which no kernel uses. Loading them would
        # import much of Numba's library.
        parts = [() if _are_environments(part) else part for part in self._impl.reduce(result)]
        with suppress(OSError, InputError):
            write_atomically(path, dumps(tuple(parts)))
            for other in path.parent.glob(f"{module}.*.nb?"):
                if checksum not in other.name:
                    other.unlink()


def _are_environments(part: Any) -> bool:
    return type(part) in (tuple, list) and all(isinstance(each, Environment) for each in part)


def _dispatchers(module: str) -> Iterator[Any]:
    return (each for each in vars(sys.modules[module]).values() if isinstance(each, Dispatcher))


@cache
def _checksum(module: str) -> str:
    """Of a module's source and constants, and those of the compiled functions that it imports."""
    used = {dispatcher.py_func.__module__ for dispatcher in _dispatchers(module)} - {module}
    numbers = [value for value in vars(sys.modules[module]).values() if isinstance(value, int)]
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    return _digest((source, numbers, _OPTIONS, [_checksum(other) for other in sorted(used)]))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
