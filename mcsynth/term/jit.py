"""Numba's compiler as the kernels use it, with a cache that is safe to share and to interrupt."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from ..caches import keep
from .kernel_files import beside_kernels, digest, recall_compiled

Function = TypeVar("Function", bound=Callable[..., Any])

# Nothing counts references to arrays, so compiled code may not allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compiled when Python first calls it, and cached on disk. Threads may run it at once."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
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


def index_name(modules: Sequence[str], word: int) -> str:
    """Name the file that lists the `files_of` some modules, once all of those are compiled."""
    return _file_name(modules[0], "index", (word, [*map(_checksum, modules)]))


def files_of(modules: Sequence[str]) -> list[str]:
    """Name the cache files of some modules that this process has asked for."""
    caches = (each._cache for module in modules for each in _dispatchers(module))
    return sorted({name for each in caches if isinstance(each, _Cache) for name in each.files})


class _Cache(NullCache):  # type: ignore[misc]
    """Each file is named after all that its code depends on.

    Numba's own index is written apart from its numbered files, so a second process or a kill can
    leave it pointing at other code. It also watches only the function's own source file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__name__
        self.files: set[str] = set()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's would first import its whole compiler, which doubles the time to load.
        self.files.add(name := _file_name(self._module, self._name, signature))
        data = recall_compiled(name)
        return data and CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not (path := beside_kernels(_file_name(self._module, self._name, signature))):
            return
        # Helpers' environments hold Python objects, which no kernel uses. Loading them would
        # import much of Numba's library.
        keep(path, dumps([() if _are_environments(part) else part for part in result._reduce()]))
        with suppress(OSError):
            for other in path.parent.glob(f"{self._module}-*"):
                if _checksum(self._module) not in other.name:
                    other.unlink()


def _file_name(module: str, name: str, variant: object) -> str:
    machine = cpu_target.target_context.codegen().magic_tuple()
    built_for = digest((variant, machine, numba.__version__, sys.version))
    return f"{module}-{_checksum(module)}-{name}-{built_for}.nbc"


def _are_environments(part: Any) -> bool:
    return type(part) in (tuple, list) and all(isinstance(each, Environment) for each in part)


def _dispatchers(module: str) -> Iterator[Any]:
    return (each for each in vars(sys.modules[module]).values() if isinstance(each, Dispatcher))


@cache
def _checksum(module: str) -> str:
    """Hash a module's source and constants, and those of the compiled functions it imports."""
    used = {dispatcher.py_func.__module__ for dispatcher in _dispatchers(module)} - {module}
    numbers = [value for value in vars(sys.modules[module]).values() if isinstance(value, int)]
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    return digest((source, numbers, _OPTIONS, [_checksum(other) for other in sorted(used)]))
