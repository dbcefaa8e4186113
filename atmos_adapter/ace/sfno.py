"""fme's spherical Fourier neural operator (SFNO), evaluated as matrix products with the same weights.

A field is a matrix of (lat * lon, channel). Spectral coefficients are (order, degree, 2 * channel), with the real
parts before the imaginary ones. In these layouts each stage is one strided matrix product, and nothing is
transposed in memory. The operands of products may be float16; their sums are always float32.
"""

import math
from typing import Any

import torch
from fme.ace.models.modulus.sfnonet import SphericalFourierNeuralOperatorNet
from torch import Tensor, nn
from torch.nn import functional

SUPPORTED_OPTIONS = {
    "spectral_transform": "sht",
    "filter_type": "linear",
    "operator_type": "dhconv",
    "factorization": None,
    "separable": False,
    "scale_factor": 1,
    "residual_filter_factor": 1,
    "normalization_layer": "instance_norm",
    "activation_function": "gelu",
    "encoder_layers": 1,
    "use_mlp": True,
    "pos_embed": True,
    "big_skip": True,
}
ALIGNMENT = 8  # elements: tensor cores need float16 rows that start on multiples of 16 bytes
MIN_LEGENDRE_VALUE = 1e-20  # smaller values would give subnormal products, which are slow on a CPU


def find_unsupported_option(network: nn.Module) -> str | None:
    """Describe the first property of `network` that `MatrixSfno` does not implement, if there is one."""
    if type(network) is not SphericalFourierNeuralOperatorNet:
        return f"network class {type(network).__name__}"
    for option, supported in SUPPORTED_OPTIONS.items():
        if (value := getattr(network.params, option)) != supported:
            return f"{option}={value!r}"
    return None


class MatrixSfno(nn.Module):
    """A replacement for `network` in inference, with a batch of one and operands of `dtype`."""

    @torch.no_grad()
    def __init__(self, network: SphericalFourierNeuralOperatorNet, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._blocks = [_Block(block, dtype) for block in network.blocks]
        self._encoder = [_convert_to_matrix(network.encoder[index], dtype) for index in (0, 2)]
        self._encoder_bias = network.encoder[0].bias.to(dtype)
        self._position = network.pos_embed[0].flatten(1).T.contiguous()
        decoder = _convert_to_matrix(network.decoder[0], torch.float32)
        hidden, skip = decoder.split([network.embed_dim, network.in_chans])
        self._decoder_hidden, self._decoder_skip = hidden.to(dtype), skip.to(dtype)
        self._decoder_bias = (network.decoder[0].bias + self._blocks[-1].output_bias @ hidden).to(dtype)
        self._output = _convert_to_matrix(network.decoder[2], dtype).T.contiguous()

    def forward(self, inputs: Tensor) -> Tensor:
        """Map normalized inputs (1, channel, lat, lon) to float32 outputs of the same layout."""
        columns = inputs[0].flatten(1).to(self._dtype).T
        field = functional.gelu(torch.addmm(self._encoder_bias, columns, self._encoder[0]))
        field = _add_product(self._position.clone(), field, self._encoder[1])
        for block in self._blocks:
            field = block.apply(field)
        field = torch.addmm(self._decoder_bias, field.to(self._dtype), self._decoder_hidden)
        field = functional.gelu(field.addmm_(columns, self._decoder_skip))
        return _compute_product(self._output, field.T).view(1, -1, *inputs.shape[2:])


class _Block:
    """fme's `FourierNeuralOperatorBlock`, without the constant `output_bias`, which a following norm removes."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        spectral, (expansion, _, projection) = block.filter.filter, block.mlp.fwd
        self._dtype, self._norms = dtype, (block.norm0, block.norm1)
        self._transform = _HarmonicTransform(spectral.forward_transform, spectral.inverse_transform, dtype)
        self._changes_grid = spectral.scale_residual
        # For each degree, the complex product as a real matrix of (2 * channel, 2 * channel).
        real, imaginary = spectral.weight.to(dtype).permute(3, 2, 0, 1)
        matrices = torch.cat([torch.cat([real, imaginary], 2), torch.cat([-imaginary, real], 2)], 1)
        self._filter = _pad_degrees(matrices, 0)
        self._skip = _convert_to_matrix(block.inner_skip, dtype)
        self._bias = (block.inner_skip.bias + spectral.bias.flatten()).to(dtype)
        self._expansion, self._expansion_bias = _convert_to_matrix(expansion, dtype), expansion.bias.to(dtype)
        self._projection, self.output_bias = _convert_to_matrix(projection, dtype), projection.bias

    def apply(self, field: Tensor) -> Tensor:
        residual = _normalize(field, self._norms[0])
        operand = residual.to(self._dtype)
        coefficients = self._transform.analyze(operand)
        if self._changes_grid:
            residual = self._transform.add_synthesis(
                torch.zeros_like(residual), coefficients, torch.zeros_like(self._bias)
            )
            operand = residual.to(self._dtype)
        filtered = torch.bmm(coefficients.transpose(0, 1), self._filter).transpose(0, 1)
        field = self._transform.add_synthesis(_compute_product(operand, self._skip), filtered, self._bias)
        field = _normalize(functional.gelu(field), self._norms[1]).to(self._dtype)
        field = functional.gelu(torch.addmm(self._expansion_bias, field, self._expansion))
        return _add_product(residual, field, self._projection)


class _HarmonicTransform:
    """fme's `RealSHT` and `InverseRealSHT`, with the Fourier transform as a matrix product too."""

    def __init__(self, forward: Any, inverse: Any, dtype: torch.dtype) -> None:
        self._lat_count, lon_count = forward.nlat, forward.nlon
        self._order_count = min(forward.mmax, forward.lmax)  # an order above every degree is empty
        orders = torch.arange(self._order_count, dtype=torch.float64)[:, None]
        angles = 2 * math.pi / lon_count * (orders * torch.arange(lon_count) % lon_count)
        waves = torch.stack([angles.cos(), -angles.sin()], dim=1)  # (order, real or imaginary, lon)
        # Each order stands for its negative too, except zero and the Nyquist frequency.
        inverse_waves = torch.where(2 * orders % lon_count == 0, 1, 2)[:, None] * waves
        inverse_waves[0, 1] = 1  # order zero has no imaginary part, so that row carries a bias
        self._fourier, self._inverse_fourier = (
            matrix.to(forward.weights.device, dtype).contiguous().expand(self._lat_count, -1, -1)
            for matrix in (2 * math.pi / lon_count * waves.flatten(0, 1), inverse_waves.flatten(0, 1).T)
        )
        self._legendre, self._inverse_legendre = (  # (order, lat, degree)
            _pad_degrees(
                functional.hardshrink(table[: self._order_count].mT, MIN_LEGENDRE_VALUE).to(dtype), 2
            )
            for table in (forward.weights, inverse.pct)
        )

    def analyze(self, field: Tensor) -> Tensor:
        zonal = torch.bmm(self._fourier, field.view(self._lat_count, -1, field.shape[1]))
        return torch.bmm(
            self._legendre.mT, zonal.view(self._lat_count, self._order_count, -1).transpose(0, 1)
        )

    def add_synthesis(self, field: Tensor, coefficients: Tensor, bias: Tensor) -> Tensor:
        """Add the inverse transform of `coefficients` and a `bias` per channel to `field`, in place."""
        channel_count = field.shape[1]
        zonal = coefficients.new_empty(self._lat_count, self._order_count, 2 * channel_count)
        torch.bmm(self._inverse_legendre, coefficients, out=zonal.transpose(0, 1))
        zonal = zonal.view(self._lat_count, -1, channel_count)
        zonal[:, 1] = bias
        _add_product(field.view(self._lat_count, -1, channel_count), self._inverse_fourier, zonal)
        return field


def _convert_to_matrix(convolution: Any, dtype: torch.dtype) -> Tensor:
    """The weights of a 1 x 1 convolution as (input channel, output channel)."""
    return convolution.weight[:, :, 0, 0].T.to(dtype).contiguous()


def _pad_degrees(table: Tensor, axis: int) -> Tensor:
    """Append zeros along `axis` up to a multiple of `ALIGNMENT`."""
    padding = (0, -table.shape[axis] % ALIGNMENT)
    return functional.pad(table.movedim(axis, -1), padding).movedim(-1, axis).contiguous()


def _compute_product(left: Tensor, right: Tensor) -> Tensor:
    """The matrix product, not rounded to the operands' dtype."""
    if left.is_cuda and left.dtype != torch.float32:
        return torch.mm(left, right, out_dtype=torch.float32)
    return left.float() @ right.float()


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Add the plain or batched matrix product to the float32 `total`, in place."""
    add = torch.addmm if total.ndim == 2 else torch.baddbmm
    if left.is_cuda and left.dtype != total.dtype:
        return add(total, left, right, out_dtype=total.dtype, out=total)
    return add(total, left.to(total.dtype), right.to(total.dtype), out=total)


def _normalize(field: Tensor, norm: Any) -> Tensor:
    """Apply the instance norm `norm`. `field` may be overwritten."""
    if field.is_cuda:
        return torch.native_batch_norm(field, norm.weight, norm.bias, None, None, True, 0, norm.eps)[0]
    # The CPU's batch norm sums this layout sequentially, with ten times the rounding error of `mean`.
    field -= field.mean(0)
    scale = norm.weight * (field.square().mean(0) + norm.eps).rsqrt()
    return torch.addcmul(norm.bias, field, scale, out=field)
