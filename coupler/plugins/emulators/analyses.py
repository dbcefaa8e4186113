"""The analyses of the emulator paper. Each takes an experiment or its scores, and returns xarray objects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from coupler.plugins.emulators import metrics
from coupler.plugins.emulators.anomalies import AnomalyScaler
from coupler.plugins.emulators.dataset import SCORED_REGIONS
from coupler.plugins.emulators.emulator import Fitter, get_min_pair_count, require_pairs
from coupler.plugins.emulators.eofs import compute_leading_eofs
from coupler.plugins.emulators.experiment import Experiment, Reference
from coupler.plugins.emulators.reading import Inputs, read_annual_dataset
from coupler.plugins.emulators.reductions import fit_eof_projection, fit_ridge_autoencoder
from seamline.errors import SetupError
from seamline.regions import INDICES

_DEFAULT_CURVE_MODELS = ("lim", "ae", "aercn")
_MIN_WINTER_COUNT = 10


def latent_space(experiment: Experiment) -> xr.Dataset:
    """Return the test variance explained by the EOFs and the autoencoder, and their latent patterns."""
    training, cells, state = experiment.fitter.training, experiment.test.cells, experiment.state
    kelvin_per_unit, total = experiment.fitter.scaler.kelvin_per_unit, state.var(axis=0)
    projections = {
        "eof": fit_eof_projection(training, training.pairs),
        "ae": fit_ridge_autoencoder(training, training.pairs),
    }
    results = []
    for projection in projections.values():
        series, decoder = state @ projection.encoder, projection.decoder
        error = np.square(state - series @ decoder).mean(axis=0)
        # The error reduction from each dimension, with all others held at their means.
        centred = series - series.mean(axis=0)
        covariance, decoder_norm = (
            (centred * (state @ decoder.T)).mean(axis=0),
            np.square(decoder).sum(axis=1),
        )
        gain = 2 * covariance - centred.var(axis=0) * decoder_norm
        pcs = state @ projections["eof"].encoder
        patterns = projection.series.std(axis=0)[:, None] * decoder * kelvin_per_unit
        local = 1 - error / np.where(total > 0, total, np.nan)
        results.append(
            xr.Dataset(
                {
                    "explained": 1 - error.sum() / total.sum(),
                    "local_explained": (("y", "x"), cells.to_grid(local)),
                    "share": ("dimension", gain / total.sum()),
                    "pattern": (("dimension", "y", "x"), cells.to_grid(patterns), {"units": "K"}),
                    "pc_correlation": (
                        ("dimension", "pc"),
                        np.corrcoef(series.T, pcs.T)[: len(decoder), len(decoder) :],
                    ),
                },
                {"dimension": 1 + np.arange(len(decoder))},
            )
        )
    return xr.concat(results, "reduction", join="outer").assign_coords(
        reduction=list(projections), **cells.coordinates
    )


def skill_against_latent_size(
    experiment: Experiment,
    sizes: Sequence[int] = (1, 2, 4, 6, 9, 12, 16, 22, 30),
    models: Sequence[str] = _DEFAULT_CURVE_MODELS,
) -> xr.DataArray:
    """Return correlations over (latent, model, score). Sizes that need more data are skipped."""
    fitter = experiment.fitter
    sizes = [
        n
        for n in sizes
        if get_min_pair_count(n) <= len(fitter.training.pairs) and n <= len(fitter.dataset.cells.flat_indices)
    ]
    fitters = (replace(fitter, training=fitter.training.with_latent(size)) for size in sizes)
    skills = [
        _compute_correlations(Experiment(sized, experiment.test), models, experiment.references)
        for sized in fitters
    ]
    return xr.concat(skills, "latent").assign_coords(latent=sizes)


def skill_against_training_length(
    experiment: Experiment, years: Sequence[int] | None = None, models: Sequence[str] = _DEFAULT_CURVE_MODELS
) -> xr.DataArray:
    """Return correlations over (years, model, score), training on the first `years` rows."""
    dataset, training = experiment.fitter.dataset, experiment.fitter.training
    if years is None:
        shortest = dataset.pair_indices[get_min_pair_count(training.latent) - 1] + 2
        years = np.unique(np.geomspace(shortest, len(dataset.years), 5).round().astype(int)).tolist()
    # Detrend with the full training period: a trend fitted to a few early years does not extrapolate.
    anomalies = replace(dataset, values=training.state * experiment.fitter.scaler.kelvin_per_unit)
    test = replace(experiment.test, values=experiment.state * experiment.fitter.scaler.kelvin_per_unit)
    skills = []
    for count in years:
        subset = anomalies.select_segments(
            [slice(rows.start, min(rows.stop, count)) for rows in dataset.segments]
        )
        fitter = Fitter.from_dataset(subset, 0, training.latent, training.seed, overwrite=True)
        fitter = replace(
            fitter, training=replace(fitter.training, pretraining_data=training.pretraining_data)
        )
        skills.append(_compute_correlations(Experiment(fitter, test), models, experiment.references))
    return xr.concat(skills, "years").assign_coords(years=np.minimum(years, len(dataset.years)))


def memory_and_nonlinearity(experiment: Experiment) -> xr.Dataset:
    """Return the relative skill gain of `rc` over `rc_nm` and `rc_l` in each region."""
    skill = experiment.scores(["rc", "rc_nm", "rc_l"]).region_r.sel(estimate="value", drop=True)
    full, memoryless, linear = (skill.sel(model=name, drop=True) for name in ("rc", "rc_nm", "rc_l"))
    return xr.Dataset(
        {
            "memory": full / memoryless.where(memoryless > 0) - 1,
            "nonlinearity": full / linear.where(linear > 0) - 1,
        }
    )


def running_error(scores: xr.Dataset, years: int = 30) -> xr.Dataset:
    """Return each index's running RMSE and standard deviation within segments, and their correlation."""

    def compute_running_mean(values: xr.DataArray) -> xr.DataArray:
        inside = scores.stretch.rolling(case=years, center=True).std() < 1e-6
        return values.rolling(case=years, center=True).mean().where(inside)

    if (longest := np.bincount(scores.stretch).max()) < years + 2:
        raise SetupError(
            f"The running error needs {years + 3} consecutive test years, and there are {longest + 1}.",
            "Use a longer test period.",
        )
    rmse = compute_running_mean((scores.forecast - scores.truth) ** 2) ** 0.5
    deviation = (compute_running_mean(scores.truth**2) - compute_running_mean(scores.truth) ** 2) ** 0.5
    return xr.Dataset({"rmse": rmse, "deviation": deviation, "correlation": xr.corr(rmse, deviation, "case")})


def errors_by_enso_class(scores: xr.Dataset) -> xr.Dataset:
    """Return the RMSE and CRPS of the indices, and RMSE maps, for each ENSO class."""
    if "enso" not in scores.coords:
        raise SetupError("ENSO classes need cells in the Niño 3.4 box.", "Use a grid that covers it.")
    inside = scores.enso == scores.enso_class
    return xr.Dataset(
        {
            "years": inside.sum("case"),
            "rmse": np.sqrt(((scores.forecast - scores.truth) ** 2).where(inside).mean("case")),
            "crps": scores.crps.where(inside).mean("case"),
            "local_rmse": scores.class_rmse,
        }
    )


def enso_nonlinearity(monthly: Inputs, variable: str | None = None) -> xr.Dataset:
    """Fit PC2 = alpha PC1² + b PC1 + c to December-February means in the tropical Pacific.

    After Karamperidou et al. (2017). Both PCs have unit variance. PC1 is positive for a warm Niño 3.4, and
    PC2 for a warmer east than west.
    """
    dataset = read_annual_dataset(monthly, variable, winter=True)
    require_pairs(dataset, _MIN_WINTER_COUNT - 1, "The ENSO nonlinearity")
    boxes = dataset.cells.compute_region_weights(SCORED_REGIONS)
    if "nino34" not in boxes or np.count_nonzero(boxes["tropical_pacific"]) < 2:
        raise SetupError(f"{dataset.name} does not cover the tropical Pacific.", "Use a grid that covers it.")
    scaler, state = AnomalyScaler.fit(dataset, 1)
    anomalies, weight = state * scaler.kelvin_per_unit, np.sqrt(boxes["tropical_pacific"])
    patterns, pcs = compute_leading_eofs(anomalies * weight, 2)
    eastward = weight * (dataset.cells.lon % 360 - boxes["tropical_pacific"] @ (dataset.cells.lon % 360))
    pcs *= np.sign([pcs[:, 0] @ anomalies @ boxes["nino34"], eastward @ patterns[:, 1]]) / pcs.std(axis=0)
    alpha, slope, intercept = np.polyfit(pcs[:, 0], pcs[:, 1], 2)
    return xr.Dataset(
        {"alpha": alpha, "b": slope, "c": intercept, "pc1": ("year", pcs[:, 0]), "pc2": ("year", pcs[:, 1])},
        {"year": dataset.years},
    )


def _compute_correlations(
    experiment: Experiment, models: Sequence[str], references: tuple[Reference, Reference]
) -> xr.DataArray:
    """Return the mean local r and the r of each index, without confidence intervals or ensembles."""
    rows, fitter, (cells, indices) = [], experiment.fitter, references
    for name in models:
        forecast = experiment.compute_hindcast(fitter.fit(name)) * fitter.scaler.kelvin_per_unit
        local_r = metrics.compute_correlation(forecast + cells.offset, cells.truth)
        index_r = metrics.compute_correlation(
            forecast @ experiment.index_weights + indices.offset, indices.truth
        )
        rows.append([metrics.compute_area_mean(local_r, fitter.dataset.cells.area), *index_r])
    scores = ["mean_local_r", *fitter.dataset.cells.compute_region_weights(INDICES)]
    return xr.DataArray(rows, {"model": list(models), "score": scores}, name="r")
