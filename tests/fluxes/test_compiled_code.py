"""The vector arithmetic, and the cache of compiled code."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import fluxes
from fluxes.ecmwf import solve_all
from fluxes.elementary import arctan, cbrt, exp, log, sin
from fluxes.jit import compile_kernel
from fluxes.simd import load, store
from tests.fluxes.samples import sample_weather

ROOT = Path(fluxes.__file__).parents[1]


@compile_kernel
def evaluate_elementary_functions(arguments, out):
    for start in range(0, len(out[0]), 16):
        a, b, c, d, e = load(arguments, start, 16)
        store(out, start, (exp(a), log(b), cbrt(c), arctan(d), sin(e)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_match_numpy_without_writing_out_of_bounds(dtype):
    size = 10_001
    wide = np.geomspace(1e-30, 1e30, size)
    arguments = np.array(
        [
            np.linspace(-60, 80, size),
            wide,
            wide**0.2,
            np.geomspace(0.5, 1e4, size),
            np.linspace(-1.57, 1.57, size),
        ],
        dtype,
    )
    arguments[:, 5] = np.nan
    out = np.full((5, size + 20), 7, dtype)
    evaluate_elementary_functions(tuple(arguments), tuple(out[:, :size]))
    for function, x, actual in zip((np.exp, np.log, np.cbrt, np.arctan, np.sin), arguments, out, strict=True):
        np.testing.assert_allclose(actual[:size], function(x.astype(float)), rtol=8 * np.finfo(dtype).eps)
    assert (out[:, size:] == 7).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_the_solver_is_all_vector_instructions():
    fluxes.open_water(**sample_weather(1, dtype=np.float32))
    signature = next(each for each in solve_all.signatures if each[0].dtype.dtype == numba.float32)
    fresh = numba.njit(signature, error_model="numpy")(solve_all.py_func)  # cached code cannot be inspected
    assembly = fresh.inspect_asm(signature).split(".Lfunc_end0")[0]
    assert len(re.findall(r"(?:mul|add|div|sqrt)\w*ps\b", assembly)) > 500
    assert len(re.findall(r"(?:mul|add|div|sqrt)\w*(?:ss|sd|pd)\b", assembly)) < 10
    assert not re.search(r"\$(?:exp|log|atan|sin|cbrt|pow)f?\b", assembly)


def run_python(code, working_directory, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    environment = inherited | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=working_directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_cache_works_in_read_only_install_and_is_keyed_on_sources_and_cpu(tmp_path):
    (tmp_path / "__pycache__").touch()  # unlike permissions, this stops root too
    (tmp_path / "factors.py").write_text("FACTOR = 2")
    inner = "from fluxes.jit import compile_inline\nfrom factors import FACTOR\n"
    inner += "@compile_inline\ndef scale(x): return FACTOR * x"
    (tmp_path / "inner.py").write_text(inner)
    outer = "from fluxes.jit import compile_kernel\nfrom inner import scale\n"
    outer += "@compile_kernel\ndef run(x): return scale(x)"
    (tmp_path / "outer.py").write_text(outer)

    def get_result_and_cache_hits(**environment):
        code = "from outer import run; print(run(5), len(run.stats.cache_hits))"
        home = str(tmp_path / "home")
        return run_python(code, tmp_path, HOME=home, XDG_CACHE_HOME=home, **environment)

    assert get_result_and_cache_hits() == ["10", "0"]
    assert get_result_and_cache_hits(NUMBA_CPU_NAME="generic") == ["10", "0"]
    assert get_result_and_cache_hits() == ["10", "1"]
    (tmp_path / "inner.py").write_text(inner + " + 1")
    assert get_result_and_cache_hits() == ["11", "0"]
    (tmp_path / "factors.py").write_text("FACTOR = 3")
    assert get_result_and_cache_hits() == ["16", "0"]


def test_fresh_and_cached_code_agree_to_the_bit_and_another_cpu_to_rounding(tmp_path):
    inputs = sample_weather(1000, dtype=np.float32)
    np.savez(tmp_path / "inputs.npz", **inputs)
    expected = fluxes.open_water(**inputs).latent

    def compute_in_subprocess(**environment):
        code = "import fluxes, numpy; print(*fluxes.open_water(**numpy.load('inputs.npz')).latent)"
        return np.float32(run_python(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **environment))

    np.testing.assert_array_equal(compute_in_subprocess(), expected)
    np.testing.assert_array_equal(compute_in_subprocess(), expected)
    np.testing.assert_allclose(
        compute_in_subprocess(NUMBA_CPU_NAME="generic"), expected, rtol=1e-4, atol=0.05
    )


def test_constants_and_settings_do_not_load_numba(tmp_path):
    code = "import sys, fluxes.constants, coupler.config.flux_settings; print({'numba', 'numpy'} & set(sys.modules))"
    assert run_python(code, tmp_path) == ["set()"]
