"""Traversal and storage, without pickle, of the nested state that an earth2studio model returns."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from earth2studio.utils.cupy import from_torch

from seamline.errors import SetupError
from seamline.fields import Fields

_JSON_TYPES = (type(None), bool, int, float, str)


def map_tree(node: Any, transform: Callable[[Any], Any]) -> Any:
    """Rebuild a tree, replacing each node for which `transform` returns another object. Arrays are shared."""
    if (replacement := transform(node)) is not node or _is_leaf(node):
        return replacement
    kind, children = _split_node(node)
    return _BUILDERS[kind](*(map_tree(child, transform) for child in children))


def encode_tree(node: Any, buffers: Fields) -> Any:
    """Return the tree's structure as JSON data, and add the bytes of each array to `buffers`.

    The order of an array's axes in memory is kept, since it decides the order of floating-point sums.
    """
    if type(node) in _JSON_TYPES:
        return node
    if not _is_leaf(node):
        kind, children = _split_node(node)
        return [kind, *(encode_tree(child, buffers) for child in children)]
    key, is_tensor = str(len(buffers)), isinstance(node, torch.Tensor)
    strides = node.stride() if is_tensor else node.strides
    axes = sorted(range(node.ndim), key=lambda axis: -abs(strides[axis]))
    entry = {"key": key, "axes": axes, "shape": [node.shape[axis] for axis in axes]}
    if is_tensor:
        flat = torch.empty(node.numel(), dtype=node.dtype).copy_(node.detach().permute(axes).reshape(-1))
        buffers[key] = flat.view(torch.uint8).numpy()
        return entry | {"dtype": str(node.dtype).removeprefix("torch."), "device": node.device.type}
    buffers[key] = node.transpose(axes).ravel().view(np.uint8)
    return entry | {"dtype": node.dtype.str}


def decode_tree(entry: Any, buffers: Fields, device: torch.device) -> Any:
    """Invert `encode_tree`. Tensors that were on an accelerator go to `device`."""
    if isinstance(entry, list):
        return _BUILDERS[entry[0]](*(decode_tree(child, buffers, device) for child in entry[1:]))
    if not isinstance(entry, dict):
        return entry
    content, axes = buffers[entry["key"]], np.argsort(entry["axes"]).tolist()
    if "device" not in entry:
        return content.copy().view(entry["dtype"]).reshape(entry["shape"]).transpose(axes)
    tensor = torch.empty(entry["shape"], dtype=getattr(torch, entry["dtype"]))
    tensor.view(-1).view(torch.uint8).numpy()[:] = content
    return tensor.to("cpu" if entry["device"] == "cpu" else device).permute(axes)


def _is_leaf(node: Any) -> bool:
    is_plain_array = isinstance(node, np.ndarray) and not node.dtype.hasobject
    return type(node) in _JSON_TYPES or is_plain_array or isinstance(node, torch.Tensor)


def _split_node(node: Any) -> tuple[str, list[Any]]:
    """Return a key of `_BUILDERS`, and the arguments from which that builder makes `node` again."""
    node_type = type(node)
    match node:
        case dict():
            return "dict", [*node.items()]
        case tuple() if hasattr(node, "_asdict"):
            return "record", [node_type.__module__, node_type.__qualname__, node._asdict()]
        case tuple():
            return "tuple", [*node]
        case list():
            return "list", node
        case np.generic():
            return "scalar", [np.asarray(node)]
        case np.ndarray():
            return "object_array", [node.shape, node.ravel().tolist()]
        case xr.DataArray():
            coords = {name: (each.dims, each.values, each.attrs) for name, each in node.coords.items()}
            backend = (
                "numpy" if isinstance(node.data, np.ndarray) else "auto" if node.e2s.is_cupy else "torch"
            )
            data = node.data if backend == "numpy" else node.e2s.to_torch()[0]
            return "data_array", [data, backend, node.dims, coords, node.name, node.attrs, node.encoding]
        case pd.DataFrame():
            return "data_frame", [{name: node[name].to_numpy() for name in node}, node.index.to_numpy()]
    if dataclasses.is_dataclass(node):
        values = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return "record", [node_type.__module__, node_type.__qualname__, values]
    if "jax" in sys.modules and isinstance(node, sys.modules["jax"].Array):
        return "jax_array", [np.asarray(node)]
    raise SetupError(
        f"The state of atmosphere.network holds a {node_type.__module__}.{node_type.__qualname__}, "
        "which cannot be stored in a restart.",
        "Keep arrays, tensors and scalars in it, within dataclasses, dictionaries, lists and tuples.",
    )


def _build_record(module_name: str, class_name: str, values: dict[str, Any]) -> Any:
    """Make a dataclass or a named tuple. No module is imported and no constructor runs, whatever the file says."""
    record_type: Any = getattr(sys.modules.get(module_name), class_name, None)
    if isinstance(record_type, type):
        if issubclass(record_type, tuple) and getattr(record_type, "_fields", None) == tuple(values):
            return tuple.__new__(record_type, values.values())
        if dataclasses.is_dataclass(record_type) and [*values] == [
            field.name for field in dataclasses.fields(record_type)
        ]:
            record = object.__new__(record_type)
            for name, value in values.items():
                object.__setattr__(record, name, value)
            return record
    raise SetupError(
        f"The state of atmosphere.network holds a {module_name}.{class_name} with the fields "
        f"{', '.join(values)}, but no loaded module defines that dataclass or named tuple at its top level.",
        "Resume with the network and the version of earth2studio that wrote the restart.",
    )


def _build_data_array(
    data: Any, backend: Any, dims: Any, coords: Any, name: Any, attrs: Any, encoding: Any
) -> xr.DataArray:
    values = data if backend == "numpy" else np.broadcast_to(np.float32(0), data.shape)
    array = xr.DataArray(values, coords, dims, name, attrs)
    if backend != "numpy":
        array = from_torch(data, array, backend=backend)
    array.encoding = encoding
    return array


def _build_jax_array(values: np.ndarray) -> Any:
    import jax

    return jax.numpy.asarray(values)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "dict": lambda *items: dict(items),
    "tuple": lambda *items: items,
    "list": lambda *items: [*items],
    "scalar": lambda array: array[()],
    "object_array": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "record": _build_record,
    "data_array": _build_data_array,
    "data_frame": pd.DataFrame,
    "jax_array": _build_jax_array,
}
