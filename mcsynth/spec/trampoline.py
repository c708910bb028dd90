"""Recursion to any depth: a generator yields the call that it wants, and is sent the result."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Call = Generator[Any, T, T]


def run(call: Call[T]) -> T:
    stack = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result  # type: ignore[no-any-return]
