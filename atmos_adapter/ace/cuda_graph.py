"""Replay of a function of tensors as a CUDA graph, which removes the launch overhead of its kernels."""

from collections.abc import Callable

import torch

Tensors = dict[str, torch.Tensor]
TensorFunction = Callable[..., tuple[Tensors, ...]]


class GraphedFunction:
    """A pure function from dictionaries of CUDA tensors to a tuple of such dictionaries.

    One graph is captured for each set of keys. The shape and dtype under a key must not change between calls.
    """

    def __init__(self, function: TensorFunction) -> None:
        self._function = function
        self._replays: dict[tuple[frozenset[str], ...], TensorFunction] = {}

    def __call__(self, *arguments: Tensors) -> tuple[Tensors, ...]:
        """Return the function's results, in buffers that the next call overwrites."""
        signature = tuple(map(frozenset, arguments))
        if signature not in self._replays:
            self._replays[signature] = self._capture_graph(arguments)
        return self._replays[signature](*arguments)

    def _capture_graph(self, examples: tuple[Tensors, ...]) -> TensorFunction:
        buffers = [{name: tensor.clone() for name, tensor in group.items()} for group in examples]
        # Warm up: cuBLAS initializes, and TorchScript optimizes fme's functions, in the first calls.
        for _ in range(3):
            self._function(*buffers)
        if self._is_synchronizing(buffers):
            return self._function
        graph = torch.cuda.CUDAGraph()
        # thread_local: another thread may copy forcing to the device during the capture.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            results = self._function(*buffers)

        def replay_graph(*arguments: Tensors) -> tuple[Tensors, ...]:
            for targets, sources in zip(buffers, arguments, strict=True):
                if targets:
                    torch._foreach_copy_([*targets.values()], [sources[name] for name in targets])
            graph.replay()
            return results

        return replay_graph

    def _is_synchronizing(self, arguments: list[Tensors]) -> bool:
        """Whether the function waits for the device, as some options of fme do. A graph cannot contain that."""
        torch.cuda.set_sync_debug_mode("error")
        try:
            self._function(*arguments)
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return False
