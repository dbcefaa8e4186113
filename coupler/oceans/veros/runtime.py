"""Import and configure Veros, whose runtime settings are global to the process, and load a set-up class."""

import importlib.util
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from seamline.errors import SetupError
from seamline.extras import require_package


def import_veros(backend: str) -> str:
    """Import Veros for one process without MPI.

    Returns:
        The active backend. It differs from `backend` if this process has already imported `veros.core`.
    """
    require_package("veros", "veros", "ocean.model='veros'")
    if "veros.core" in sys.modules:
        return str(sys.modules["veros"].runtime_settings.backend)
    if backend == "jax":
        require_package("jax", "veros", "ocean.backend='jax'")
        _enable_compilation_cache()

    # If mpi4py can be imported, Veros initializes MPI. It also redirects all warnings to its logger.
    mpi4py, show_warning = sys.modules.get("mpi4py"), warnings.showwarning
    sys.modules["mpi4py"] = None  # type: ignore[assignment]
    try:
        from veros import logger, logs, runtime_settings  # noqa: F401  (reading `logger` resets the handlers)

        logs.setup_logging("warning", lambda message: sys.stderr.write(message))
    finally:
        warnings.showwarning = show_warning
        del sys.modules["mpi4py"]
        if mpi4py:
            sys.modules["mpi4py"] = mpi4py
    runtime_settings.update(
        backend=backend,
        device="cpu",
        float_type="float64",
        mpi_comm=None,
        linear_solver="scipy_jax" if backend == "jax" else "scipy",
        use_special_tdma=False,  # the results must not depend on whether pip found a C compiler
    )
    import veros.core  # noqa: F401

    return backend


def _enable_compilation_cache() -> None:
    """Cache compiled code in `JAX_COMPILATION_CACHE_DIR`, or else in a directory that only the user can access."""
    import jax

    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.jax_compilation_cache_dir is None:
        with suppress(OSError, RuntimeError):  # without a writable home directory, each leg compiles
            directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "seamline", "jax")
            directory.mkdir(0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(directory))


def load_setup_class(path: Path | None) -> Any:
    """Return the `VerosSetup` subclass that the file at `path` defines, or the built-in one. Import Veros first."""
    from veros import VerosSetup

    if path is None:
        from coupler.oceans.veros.global_4deg import Global4Degree

        return Global4Degree
    spec = importlib.util.spec_from_file_location("seamline_veros_setup", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise SetupError(f"ocean.setup={path} is not a Python file.", "Name the .py file of a Veros set-up.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, VerosSetup) and value.__module__ == spec.name
    }
    if len(classes) != 1:
        raise SetupError(
            f"ocean.setup={path} defines {len(classes)} subclasses of VerosSetup.", "Define exactly one."
        )
    return classes.pop()
