"""The registry of models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from coupler.plugins.emulators.blend import fit_blend, fit_reservoir_and_ar1
from coupler.plugins.emulators.forecaster import FitResult
from coupler.plugins.emulators.predictors import (
    fit_decoder,
    fit_lim,
    fit_local_ar1,
    fit_persistence,
    fit_reservoir,
)
from coupler.plugins.emulators.reductions import (
    LatentProjection,
    Reduction,
    fit_eof_projection,
    fit_ridge_autoencoder,
)
from coupler.plugins.emulators.training import TrainingData
from seamline.errors import SetupError
from seamline.extras import require_package
from seamline.fields import Array


@dataclass(frozen=True)
class ModelSpec:
    reduction: Reduction
    predictor: Callable[[TrainingData, Reduction], FitResult]
    default_noise: str = "errors"  # a key of ensembles.NOISES
    pretrained: bool = False

    @property
    def uses_torch(self) -> bool:
        return self.reduction is _fit_adam_autoencoder or self.predictor is _fit_gru

    def fit(self, training: TrainingData) -> tuple[FitResult, Array]:
        """Return the fit, and the true states that correspond to its out-of-fold forecasts."""
        if not self.pretrained:
            training = replace(training, pretraining_data=None)
        if self.uses_torch:
            training = training.with_last_fold_only()
        return self.predictor(training, self.reduction), training.state[training.sampled_pairs + 1]


def _fit_adam_autoencoder(training: TrainingData, pairs: Array) -> LatentProjection:
    from coupler.plugins.emulators.neural import fit_autoencoder

    return fit_autoencoder(training, pairs)


def _fit_gru(training: TrainingData, reduction: Reduction) -> FitResult:
    from coupler.plugins.emulators.neural import fit_gru

    return fit_gru(training, reduction)


_fit_field_reservoir = partial(fit_reservoir, predict_field=True)

MODELS = {
    "persistence": ModelSpec(fit_eof_projection, fit_persistence),  # persistence and ar1 ignore the reduction
    "ar1": ModelSpec(fit_eof_projection, fit_local_ar1),
    "lim": ModelSpec(fit_eof_projection, fit_lim),
    "lim_continuous": ModelSpec(fit_eof_projection, partial(fit_lim, continuous=True), default_noise="lim"),
    "rc": ModelSpec(fit_eof_projection, fit_reservoir),
    "rc_l": ModelSpec(fit_eof_projection, partial(fit_reservoir, linear=True)),
    "rc_nm": ModelSpec(fit_eof_projection, partial(fit_reservoir, recurrent=False)),
    "rcn": ModelSpec(fit_eof_projection, _fit_field_reservoir),
    "ae": ModelSpec(fit_ridge_autoencoder, fit_decoder),
    "ae_adam": ModelSpec(_fit_adam_autoencoder, fit_decoder),
    "aercn": ModelSpec(fit_ridge_autoencoder, _fit_field_reservoir),
    "aercn_adam": ModelSpec(_fit_adam_autoencoder, _fit_field_reservoir),
    "aernn": ModelSpec(fit_ridge_autoencoder, _fit_gru),
    "ae_mme": ModelSpec(_fit_adam_autoencoder, fit_decoder, pretrained=True),
    "aernn_mme": ModelSpec(_fit_adam_autoencoder, _fit_gru, pretrained=True),
    "aercn_ar1": ModelSpec(fit_ridge_autoencoder, fit_reservoir_and_ar1),
    "blend": ModelSpec(fit_ridge_autoencoder, fit_blend),
}


def get_model(name: str, has_pretraining_data: bool) -> ModelSpec:
    """Look up `name`. Raise `SetupError` if it is unknown, or lacks pretraining data or torch."""
    if name not in MODELS:
        raise SetupError(f"There is no model {name!r}.", f"Choose from {', '.join(MODELS)}.")
    model = MODELS[name]
    if model.pretrained and not has_pretraining_data:
        raise SetupError(
            f"model={name!r} needs pretraining data from other climate models, but pretrain is empty.",
            "Pass their files with --pretrain.",
        )
    if model.uses_torch:
        require_package("torch", "emulate-neural", f"The model {name}")
    return model
