"""Operations and bytes of ACE2's network on CUDA, counted without a GPU: python -m tests.benchmarks.operation_counts

Each operation that is not a view counts one read of its arguments and one write of its results.
"""

from types import SimpleNamespace
from unittest.mock import patch

import torch
from fme.ace.registry.sfno import SphericalFourierNeuralOperatorBuilder
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from atmos_adapter.ace.sfno import MatrixSfno
from tests.atmos_adapter.random_ace import ACE2_SIZE

SHAPE, INPUT_COUNT, OUTPUT_COUNT = (180, 360), 44, 50
WITHOUT_TRAFFIC = {"_unsafe_view", "empty", "empty_like", "new_empty"}


class OperationCounter(TorchDispatchMode):
    operation_count = byte_count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # torch has no meta kernel for a product with both `out` and `out_dtype`.
        results = kwargs["out"] if "out" in kwargs else operation(*args, **kwargs)
        if not operation.is_view and operation.overloadpacket.__name__ not in WITHOUT_TRAFFIC:
            self.operation_count += 1
            self.byte_count += sum(
                min(leaf.nbytes, leaf.untyped_storage().nbytes())  # a broadcast is read once
                for leaf in tree_leaves((args, results))
                if isinstance(leaf, torch.Tensor)
            )
        return results


def build_meta_network():
    """fme's network with shapes and no data."""
    channel_count, block_count = ACE2_SIZE
    builder = SphericalFourierNeuralOperatorBuilder(
        operator_type="dhconv", embed_dim=channel_count, num_layers=1
    )
    network = builder.build(INPUT_COUNT, OUTPUT_COUNT, SimpleNamespace(all_labels=[], img_shape=SHAPE))
    network.blocks.extend([network.blocks[0]] * (block_count - 1))
    network.trans_down.weights = network.trans_down.weights.to("meta")
    network.itrans_up.pct = network.itrans_up.pct.to("meta")
    return network.to("meta").eval()


if __name__ == "__main__":
    network = build_meta_network()
    inputs = torch.empty(1, INPUT_COUNT, *SHAPE, device="meta")
    for name, module in {"fme": network, "optimized": MatrixSfno(network, torch.float16)}.items():
        with torch.no_grad(), patch.object(torch.Tensor, "is_cuda", True), OperationCounter() as counter:
            module(inputs)
        print(f"{name}: {counter.operation_count} operations, {counter.byte_count / 1e9:.1f} GB")
