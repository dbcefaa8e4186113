"""The choice between fme's own networks and their optimized form, and the comparison of the two."""

from collections.abc import Callable

import torch
from fme.ace.stepper import Stepper
from torch import nn

from atmos_adapter.ace import sfno
from atmos_adapter.ace.cuda_graph import Tensors
from atmos_adapter.ace.settings import Implementation
from seamline.errors import SetupError

# The largest accepted RMS difference from fme's step, in standard deviations of the variable's training data.
TOLERANCES = {torch.float16: 1e-2, torch.float32: 1e-3}
DEFAULT_DEVICE_TYPES = {"cpu"}  # where the optimized step has been measured to be faster
USE_FME = "Set atmosphere.implementation: fme, which runs fme's own step."


class OptimizedNetworks:
    """The optimized replacements for the networks of one fme stepper."""

    def __init__(self, stepper: Stepper, device: torch.device) -> None:
        self._stepper, self._device = stepper, device
        # fme wraps each network for distributed training.
        self._networks = {wrapped: getattr(wrapped, "module", wrapped) for wrapped in stepper.modules}
        # float16 has the mantissa of TF32, in which fme's convolutions run from NVIDIA's Ampere on.
        has_tf32 = device.type == "cuda" and torch.cuda.is_tf32_supported()
        self._dtype = torch.float16 if has_tf32 else torch.float32

    def is_selected(self, implementation: Implementation) -> bool:
        """Whether a new state uses the optimized step under the setting `implementation`."""
        if implementation == "auto":
            return self._device.type in DEFAULT_DEVICE_TYPES and not self._find_unsupported_option()
        if implementation == "optimized":
            self._require_support()
        return implementation == "optimized"

    def build_wrapper(self) -> Callable[[nn.Module], nn.Module]:
        """Convert the weights, and return the `wrapper` argument of fme's `Stepper.step`."""
        self._require_support()
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        replacements = {key: sfno.MatrixSfno(network, self._dtype) for key, network in self._networks.items()}
        return replacements.__getitem__

    def verify_outputs(self, actual: Tensors, expected: Tensors) -> bool:
        """Raise `SetupError` unless the optimized step's outputs `actual` match fme's, `expected`.

        Returns:
            False if fme's own outputs are not finite anywhere, so that nothing could be compared.
        """
        tolerance, stds = TOLERANCES[self._dtype], self._stepper.normalizer.stds
        is_compared = False
        for name in sorted(expected.keys() & stds.keys()):
            is_finite = expected[name].isfinite()
            if not is_finite.any():
                continue
            is_compared = True
            difference = (actual[name] - expected[name])[is_finite].double() / stds[name]
            if not difference.isfinite().all():
                raise SetupError(
                    f"The optimized step overflows {self._dtype} on {self._device.type}: its {name} is not "
                    "finite, while fme's is.",
                    USE_FME,
                )
            if (error := float(difference.square().mean().sqrt())) > tolerance:
                raise SetupError(
                    f"The optimized step differs from fme's on {self._device.type}: the RMS difference of "
                    f"{name} is {error:.2g} standard deviations, and the tolerance is {tolerance:g}.",
                    USE_FME,
                )
        return is_compared

    def _find_unsupported_option(self) -> str | None:
        return next(filter(None, map(sfno.find_unsupported_option, self._networks.values())), None)

    def _require_support(self) -> None:
        if option := self._find_unsupported_option():
            raise SetupError(f"The optimized step does not support this checkpoint's {option}.", USE_FME)
