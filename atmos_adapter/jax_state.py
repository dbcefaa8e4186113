"""Restart files for models whose state is a tree of JAX arrays."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from seamline.errors import SetupError
from seamline.tensors import read_tensors, write_tensors

STATE_FILE, STATE_FORMAT = "jax_state.safetensors", 1


def save_tree(state: Any, directory: Path) -> None:
    leaves = {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    write_tensors(directory / STATE_FILE, STATE_FORMAT, leaves)


def restore_tree(directory: Path, template: Any) -> Any:
    """Read a state that has the tree structure and array shapes of `template`."""
    stored, _ = read_tensors(directory / STATE_FILE, STATE_FORMAT)
    leaves, structure = jax.tree.flatten(template)
    shapes = {str(index): np.shape(leaf) for index, leaf in enumerate(leaves)}
    if {key: values.shape for key, values in stored.items()} != {
        key: shape or (1,) for key, shape in shapes.items()
    }:
        raise SetupError(
            f"{directory / STATE_FILE} holds another model's state: its array shapes differ from this model's.",
            "Resume with the model and the versions that wrote it.",
        )
    return jax.tree.unflatten(
        structure, [jax.numpy.asarray(stored[key].reshape(shape)) for key, shape in shapes.items()]
    )


def remove_weak_types(state: Any) -> Any:
    """Make every leaf strongly typed, like a restored one. Otherwise JAX compiles the model for both variants."""
    return jax.tree.map(lambda leaf: jax.numpy.asarray(leaf, jax.numpy.result_type(leaf)), state)
