import pytest


@pytest.fixture(scope="module")
def jax_compilation_cache(tmp_path_factory):
    """Share JAX's compilation cache between a module's tests and the workers that they launch."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    directory, previous_directory = str(tmp_path_factory.mktemp("jax")), jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", directory)
    reset_cache()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", directory)
        yield
    jax.config.update("jax_compilation_cache_dir", previous_directory)
    reset_cache()
