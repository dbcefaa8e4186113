"""Training and test data, and the scores of one-year forecasts of the test years."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from coupler.plugins.emulators import metrics
from coupler.plugins.emulators.dataset import SCORED_REGIONS, AnnualDataset
from coupler.plugins.emulators.dynamics import run_over_segments
from coupler.plugins.emulators.emulator import Emulator, Fitter, get_min_pair_count, require_pairs
from coupler.plugins.emulators.ensembles import build_noise, simulate_hindcast_ensembles
from coupler.plugins.emulators.warning import warn_user
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.regions import INDICES

ENSEMBLE_SIZE = 100
ENSO_CLASSES = ("la_nina", "moderate", "el_nino")
_MIN_FORECAST_COUNT = 7
_HOLDOUT_DIVISOR = 5  # hold out one fifth of the years
_MIN_QUADRATIC_YEARS = 40  # with fewer, a parabola would remove interannual variability too
# A trend is reported if it explains these fractions of the variance (adjusted R²) and of the score.
_TREND_VARIANCE_FRACTION, _TREND_SKILL_FRACTION = 0.05, 0.3
# The fraction of the anomaly variance that subtracting the trend may create: in any series, and on average.
_MAX_SPURIOUS_VARIANCE, _MAX_MEAN_SPURIOUS_VARIANCE = 0.1, 0.02


class Reference(NamedTuple):
    """What the forecasts of a set of series (cells or indices) are correlated with.

    Where the trend of the training years does not describe the test years, subtracting it puts the same
    spurious trend into forecast and truth, and their correlation tends to 1. Such a series is instead scored
    as the departure of the temperature from its test mean. Forecast errors are the same in both cases.
    """

    truth: Array  # (forecasts, series), in K
    offset: Array | float  # to add to a forecast anomaly, in K
    has_trend_misfit: Array  # (series,)

    @classmethod
    def from_anomalies(cls, anomalies: Array, trend: Array, weights: Array | None = None) -> Reference:
        """`anomalies` and `trend` are in K, shape (forecasts, series). `weights` are those of the series."""
        if trend.any():
            temperatures = anomalies + trend
            ratio = temperatures.var(axis=0) / _mask_nonpositive(anomalies.var(axis=0))
            spurious_fraction = np.fmax(1 - ratio, 0)
            if np.average(spurious_fraction, weights=weights) > _MAX_MEAN_SPURIOUS_VARIANCE:
                has_trend_misfit = spurious_fraction > _MAX_SPURIOUS_VARIANCE
                offset = (trend - temperatures.mean(axis=0)) * has_trend_misfit
                return cls(anomalies + offset, offset, has_trend_misfit)
        return cls(anomalies, 0.0, np.zeros(anomalies.shape[1], bool))


@dataclass(frozen=True, eq=False)
class Experiment:
    fitter: Fitter
    test: AnnualDataset  # on the cells of the training data

    def __post_init__(self) -> None:
        require_pairs(self.test, _MIN_FORECAST_COUNT, "A test")

    @cached_property
    def state(self) -> Array:
        return self.fitter.scaler.standardize(self.test)

    @cached_property
    def truth(self) -> Array:
        """The observed anomalies in K, shape (forecasts, cells)."""
        return self.state[self.test.pair_indices + 1] * self.fitter.scaler.kelvin_per_unit

    @cached_property
    def references(self) -> tuple[Reference, Reference]:
        """The references of the cells and of the indices."""
        scaler, weights = self.fitter.scaler, self.index_weights
        trend = scaler.evaluate_trend(self.test.years[self.test.pair_indices + 1])
        trend -= trend[0].copy()
        return (
            Reference.from_anomalies(self.truth, trend, self.test.cells.area),
            Reference.from_anomalies(self.truth @ weights, trend @ weights),
        )

    def compute_hindcast(self, emulator: Emulator) -> Array:
        """Forecast the state of each test year from the true earlier years of its segment."""
        forecasts = run_over_segments(emulator.forecaster.run, self.state, self.test.segment_lengths)
        return forecasts[self.test.pair_indices]

    def scores(self, models: Sequence[str], noise: str | None = None) -> xr.Dataset:
        """Fit and score each of `models`, and sort them by RMSE. `noise` is as in `api.forecast`."""
        if not models:
            raise SetupError("models is empty: there is no model to score.", "Name at least one model.")
        models = list(dict.fromkeys(models))
        cells, pair_indices, lengths = self.test.cells, self.test.pair_indices, self.test.segment_lengths
        cell_reference, index_reference = self.references
        scores = xr.concat([self._score_emulator(self.fitter.fit(name), noise) for name in models], "model")
        scores["truth"] = ("case", "index"), index_reference.truth
        scores["persistence_rmse"] = (), self._persistence_rmse, {"units": "K"}
        scores["index_trend_misfit"] = "index", index_reference.has_trend_misfit
        scores["trend_misfit_fraction"] = np.average(cell_reference.has_trend_misfit, weights=cells.area)
        scores = scores.assign_coords(
            model=models,
            index=list(cells.compute_region_weights(INDICES)),
            region=["globe", *list(cells.compute_region_weights(SCORED_REGIONS))[1:]],
            estimate=["value", "low", "high"],
            year=("case", self.test.years[pair_indices + 1]),
            stretch=("case", np.repeat(np.arange(len(lengths)), lengths - 1)),
            **cells.coordinates,
        )
        if self._enso_classes is not None:
            scores = scores.assign_coords(enso_class=list(ENSO_CLASSES), enso=("case", self._enso_classes))
        return scores.sortby(scores.region_rmse.sel(region="globe", estimate="value", drop=True))

    def _score_emulator(self, emulator: Emulator, noise: str | None) -> xr.Dataset:
        cells, index_weights = self.test.cells, self.index_weights
        kelvin_per_unit = emulator.scaler.kelvin_per_unit
        rng = np.random.default_rng(self.fitter.training.seed)
        blocks = metrics.BootstrapBlocks.draw(self.test.segment_lengths - 1, rng)
        forecast = self.compute_hindcast(emulator)
        ensembles, variance = simulate_hindcast_ensembles(
            emulator,
            [self.state[rows] for rows in self.test.segments],
            forecast,
            build_noise(emulator, noise),
            index_weights * kelvin_per_unit[:, None],
            ENSEMBLE_SIZE,
            rng,
        )
        forecast *= kelvin_per_unit
        regions = np.array(list(cells.compute_region_weights(SCORED_REGIONS).values()))
        cell_reference, index_reference = self.references
        predicted, observed = forecast @ index_weights + index_reference.offset, self.truth @ index_weights
        mean_rmse = self._compute_mean_rmse(forecast - self.truth)
        forecast += cell_reference.offset
        r, rmse = metrics.compute_bootstrap_scores(forecast, cell_reference.truth, blocks, regions)
        index_r, index_rmse = metrics.compute_bootstrap_scores(
            predicted, index_reference.truth, blocks, np.ones((1, observed.shape[1]))
        )
        local_error = np.where(np.isnan(r.columns[0]), np.nan, rmse.columns[0])
        ranks = [metrics.compute_rank_histogram(ensembles[..., n], y) for n, y in enumerate(observed.T)]
        crps = metrics.compute_crps(ensembles.swapaxes(1, 2), observed)
        index_spread = np.sqrt(ensembles.var(axis=1, ddof=1).mean(axis=0))
        scores: dict[str, Any] = {
            "rmse_skill": np.round(1 - mean_rmse / _mask_nonpositive(np.array(self._persistence_rmse)), 4),
            "mean_local_r": r.means[0, 0],
            **self._score_without_trend(forecast, r.means[0, 0]),
            "local_r": (("estimate", "y", "x"), cells.to_grid(r.columns)),
            "local_rmse": (("estimate", "y", "x"), cells.to_grid(rmse.columns), {"units": "K"}),
            "region_r": (("estimate", "region"), r.means),
            "region_rmse": (("estimate", "region"), rmse.means, {"units": "K"}),
            "index_r": (("estimate", "index"), index_r.columns),
            "index_rmse": (("estimate", "index"), index_rmse.columns, {"units": "K"}),
            "forecast": (("case", "index"), predicted, {"units": "K"}),
            "crps": (("case", "index"), crps, {"units": "K"}),
            "rank_histogram": (("index", "rank"), ranks),
            "spread_over_error": ("index", index_spread / _mask_nonpositive(index_rmse.columns[0])),
            "local_spread_over_error": metrics.compute_area_mean(
                np.sqrt(variance) * kelvin_per_unit / _mask_nonpositive(local_error), cells.area
            ),
        }
        if self._enso_classes is not None:
            in_class = self._enso_classes == np.array(ENSO_CLASSES)[:, None]
            squares = in_class.astype(np.float32) @ np.square(forecast - cell_reference.truth)
            maps = cells.to_grid(np.sqrt(squares / _mask_nonpositive(in_class.sum(axis=1, keepdims=True))))
            scores["class_rmse"] = (("enso_class", "y", "x"), maps, {"units": "K"})
        return xr.Dataset(scores)

    def _compute_mean_rmse(self, errors: Array) -> float:
        """Return the area mean of the RMSE of each cell."""
        return metrics.compute_area_mean(np.sqrt(np.square(errors).mean(axis=0)), self.test.cells.area)

    @cached_property
    def _persistence_rmse(self) -> float:
        """The better of persisting the anomaly and the temperature, so that a wrong trend cannot weaken it."""
        rows, temperatures = self.test.pair_indices, self.test.values
        return min(
            self._compute_mean_rmse(self.state[rows] * self.fitter.scaler.kelvin_per_unit - self.truth),
            self._compute_mean_rmse(temperatures[rows] - temperatures[rows + 1]),
        )

    def _score_without_trend(self, forecast: Array, r_with_trend: float) -> dict[str, float | bool]:
        """Score `forecast` after detrending it and the truth over the test years."""
        years, area = self.test.years[self.test.pair_indices + 1], self.test.cells.area
        terms = np.vander(years - years.mean(), 3 if len(np.unique(years)) >= _MIN_QUADRATIC_YEARS else 2)
        axes = np.linalg.qr(terms)[0].astype(np.float32)
        with_trend = self.references[0].truth
        forecast, truth = (values - axes @ (axes.T @ values) for values in (forecast, with_trend))
        r = metrics.compute_area_mean(metrics.compute_correlation(forecast, truth), area)
        residual_fraction = truth.var(axis=0, ddof=terms.shape[1]) / _mask_nonpositive(
            with_trend.var(axis=0, ddof=1)
        )
        trend_matters = (
            1 - metrics.compute_area_mean(residual_fraction, area) > _TREND_VARIANCE_FRACTION
            and r < (1 - _TREND_SKILL_FRACTION) * r_with_trend
        )
        return {"mean_local_r_without_trend": r, "trend_matters": trend_matters}

    @cached_property
    def index_weights(self) -> Array:
        """The weights of each index, shape (cells, indices)."""
        return np.column_stack(list(self.test.cells.compute_region_weights(INDICES).values()))

    @cached_property
    def _enso_classes(self) -> Array | None:
        """The ENSO class of each forecast year, by the standard deviation of the training years."""
        weights = self.test.cells.compute_region_weights(INDICES)
        if (box := weights.get("nino34")) is None:
            return None
        nino34_std = (self.fitter.training.state @ (box * self.fitter.scaler.kelvin_per_unit)).std()
        nino34 = self.references[1].truth[:, list(weights).index("nino34")]
        return np.array(ENSO_CLASSES)[np.digitize(nino34, [-nino34_std, nino34_std])]


def split_train_test(dataset: AnnualDataset, latent: int | None) -> tuple[AnnualDataset, AnnualDataset]:
    """Hold out the last fifth of the years, the same for all members because they share their forcing."""
    years, pairs = np.unique(dataset.years), get_min_pair_count(latent)
    min_year_count = next(n for n in range(pairs, 2 * pairs + 10) if n - _count_test_years(n) > pairs)
    first = years[-_count_test_years(len(years)) :][:1]
    cuts = [(rows, rows.start + np.count_nonzero(dataset.years[rows] < first)) for rows in dataset.segments]
    train = dataset.select_segments([slice(rows.start, cut) for rows, cut in cuts])
    if len(train.pair_indices) < pairs:
        raise SetupError(
            f"{dataset.name} is too short to both train and test: it covers {len(years)} complete years.",
            f"Use at least {min_year_count} consecutive years, or pass separate test data with --test.",
        )
    warn_user(f"The years {first[0]} to {years[-1]} are held out as the test.")
    return train, dataset.select_segments([slice(cut, rows.stop) for rows, cut in cuts])


def _count_test_years(years: int) -> int:
    return max(years // _HOLDOUT_DIVISOR, _MIN_FORECAST_COUNT + 1)


def _mask_nonpositive(divisor: Array) -> Array:
    return np.where(divisor > 0, divisor, np.nan)
