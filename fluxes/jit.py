"""Numba compilation options and caching, for all kernels.

fastmath is off, so NaN and infinity propagate, and a loop's vector body and remainder round identically.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that is called from Python. It is cached, releases the GIL and divides like NumPy."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    compiled._cache = _Cache(function)
    return compiled


def compile_inline(function: Callable[..., Any]) -> Any:
    """Make a function inlinable in kernels. Called from Python, it is not compiled."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


class _Cache(FunctionCache):
    """A numba cache with separate files for each signature, CPU and version of the sources.

    numba's own cache tracks only the kernel's source file, and numbers its files, so two nodes that compile
    concurrently can load each other's code. numba chooses the directory: `NUMBA_CACHE_DIR`, else `__pycache__`,
    else the user's cache directory.
    """

    def _index_key(self, sig: Any, codegen: Any) -> str:
        sources = sorted({_hash_file(__file__), *_iter_cache_dependencies(self._py_func, set())})
        identity = repr((super()._index_key(sig, codegen), numba.__version__, sources))
        key = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{key}", key)
        return key


def _iter_cache_dependencies(function: Any, seen: set[Any]) -> Iterator[str]:
    """Yield the source hashes and constants that `function` references, directly or transitively."""
    seen.add(function)
    yield _hash_file(function.__code__.co_filename)
    yield _serialize_code(function.__code__)  # the file may have changed since it was imported
    names = function.__code__.co_names
    modules = [value for name in names if inspect.ismodule(value := function.__globals__.get(name))]
    for scope in (function.__globals__, *(vars(module) for module in modules)):
        for name in scope.keys() & names:
            value = inspect.unwrap(scope[name]) if callable(scope[name]) else scope[name]
            if inspect.isfunction(value):
                if value not in seen and not value.__module__.startswith(("numpy", "numba")):
                    yield from _iter_cache_dependencies(value, seen)
            elif hasattr(value, "tobytes") and not inspect.isclass(value):
                yield f"{name}={value.tobytes().hex()}"
            elif isinstance(value, int | float | str | tuple):
                yield f"{name}={value!r}"
            elif hasattr(value, "_fields"):
                yield f"{name}={value._fields}"


def _serialize_code(code: CodeType) -> str:
    """Serialise `code` deterministically across processes, which marshal does not."""
    constants = [
        _serialize_code(constant) if inspect.iscode(constant) else constant for constant in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants))


def _hash_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
