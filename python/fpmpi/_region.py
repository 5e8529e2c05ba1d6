"""Regions, through the library's C functions if it is in this process."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _find(name: str, *argument_types: type[ctypes.c_char_p]) -> Callable[..., None]:
    # PyDLL keeps the interpreter's lock, which costs more to give up than these calls take.
    function = getattr(ctypes.PyDLL(None), name, None)
    if function is None:
        return lambda *_: None
    function.argtypes, function.restype = argument_types, None
    found: Callable[..., None] = function
    return found


_begin = _find("fpmpi_region_begin", ctypes.c_char_p)
_end = _find("fpmpi_region_end")


class region(contextlib.ContextDecorator):
    """A named part of the program, whose MPI calls get a table of their own. Unprofiled, it does nothing.

    Use it as `with fpmpi.region("halo"):`, or as `@fpmpi.region("solve")` on a function. Regions nest, and belong to
    the thread that entered them.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a region needs a name, as in fpmpi.region("solve"), not a {type(name).__name__}')
        self._name = name.replace("\0", "\\0").encode(errors="backslashreplace")

    def __enter__(self) -> None:
        _begin(self._name)

    def __exit__(self, *_: object) -> None:
        _end()

    def __call__(self, function: _Function) -> _Function:
        suspends = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspends):
            raise TypeError(
                "a generator or coroutine runs after its call has returned, so the region would be empty; "
                "put the region around the code that drives it"
            )
        return super().__call__(function)
