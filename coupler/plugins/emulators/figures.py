"""The HTML page of an experiment's scores and analyses."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from coupler.plugins.emulators import analyses
from coupler.plugins.emulators.experiment import Experiment
from coupler.plugins.emulators.reading import Inputs
from coupler.plugins.emulators.summary import (
    KELVIN_FORMAT,
    LABELS,
    build_ranking_table,
    format_values,
    list_conclusions,
)
from coupler.plugins.page import Picture, Section, Table, write_page
from coupler.plugins.plotting.colour_scale import compute_colour_limits
from coupler.plugins.plotting.grid_layout import draw_panels
from coupler.plugins.plotting.style import PAGE_WIDTH, format_panel_letter, save_figure, use_style
from coupler.plugins.report import directory
from coupler.plugins.report.panels import MapPanel
from seamline.errors import SetupError

TITLE = "Seamline emulators"
_PATTERN_COUNT = 6


@dataclass(frozen=True)
class _Plot:
    title: str
    figure: Figure
    caption: str = ""

    def save(self, staging: Path, directory_name: str) -> Picture:
        name = re.sub(r"\W+", "_", self.title.lower())
        files = [f"{directory_name}/{name}.{suffix}" for suffix in ("pdf", "png")]
        return Picture(self.title, save_figure(self.figure, staging, name), self.caption, files)


Blocks = list[_Plot | Table | str]


def write_figures(path: Path, experiment: Experiment, scores: xr.Dataset, train: Inputs) -> None:
    """Write the page to `path`, and its figures to `<stem>_figures` beside it.

    `train` is read again, because the ENSO nonlinearity needs monthly data.
    """
    best = scores.isel(model=0)
    r, low, high = best.region_r.sel(region="globe").values
    findings = [
        *list_conclusions(scores),
        f"The mean local correlation of {best.model.item()} is {r:z.2f} (95 %: {low:z.2f} to {high:z.2f}).",
        f"Its spread-error ratio is {best.local_spread_over_error.item():.2f}; 1 is calibrated.",
    ]
    section_builders: dict[str, Callable[[], Blocks]] = {
        "Skill": lambda: _plot_skill(scores),
        "Ensembles": lambda: _plot_calibration(scores),
        "Latent space": lambda: _plot_latent_space(experiment),
        "Latent size and training length": lambda: _plot_skill_curves(experiment),
        "Memory and nonlinearity": lambda: _build_ablation_table(experiment),
        "ENSO nonlinearity": lambda: _plot_enso_nonlinearity(train, experiment.test.variable),
        "Running error": lambda: _plot_running_error(scores),
        "ENSO classes": lambda: _plot_enso_classes(scores),
    }
    dataset = experiment.fitter.dataset
    subtitle = (
        f"Annual {dataset.variable}. Trained on {len(dataset.years)} years of {dataset.name}; "
        f"tested on {len(experiment.test.years)} years of {experiment.test.name}."
    )
    sections, figure_directory = [], path.with_name(f"{path.stem}_figures")
    with directory.create_staging_directory(figure_directory) as staging, use_style():
        for title, build_blocks in section_builders.items():
            try:
                blocks = build_blocks()
            except SetupError as error:
                blocks = [f"Not available for these data. {error}"]
            saved = [b.save(staging, figure_directory.name) if isinstance(b, _Plot) else b for b in blocks]
            sections.append(Section(title, saved))
        directory.publish(staging, figure_directory, {})
    write_page(path, TITLE, findings, sections, subtitle)


def _plot_skill(scores: xr.Dataset) -> Blocks:
    figure, panels = _create_panels(2, 2, 2.2)
    for axes, skill, title in zip(
        panels, (scores.region_r, scores.index_r), ("Mean local r", "r of the index"), strict=True
    ):
        names = skill[skill.dims[-1]].values
        for position, model in enumerate(scores.model.values):
            value, low, high = skill.sel(model=model).values
            positions = np.arange(len(names)) + 0.8 * ((position + 0.5) / scores.sizes["model"] - 0.5)
            axes.vlines(positions, low, high, color=f"C{position}", linewidth=1)
            axes.plot(positions, value, "os"[position // 10], color=f"C{position}", markersize=3, label=model)
        axes.set_xticks(range(len(names)), [LABELS[name].replace("l P", "l\nP") for name in names])
        axes.set_ylabel(title)
    _add_legend(figure, panels[0])
    value = scores.sel(estimate="value")
    return [
        build_ranking_table(scores),
        _Plot("Regions and indices", figure, "With 95 % intervals from a block bootstrap."),
        _Plot("Correlation in each cell", _draw_maps(value.local_r, "r", "RdBu_r", (-1, 1))),
        _Plot("RMSE in each cell", _draw_maps(value.local_rmse, "K", "magma_r")),
    ]


def _plot_calibration(scores: xr.Dataset) -> Blocks:
    best, indices = scores.isel(model=0), scores["index"].values
    figure, panels = _create_panels(len(indices), len(indices), 1.5)
    for axes, index in zip(panels, indices, strict=True):
        counts = best.rank_histogram.sel(index=index).values
        edges = np.linspace(0, len(counts), 11).round().astype(int)
        axes.stairs(np.add.reduceat(counts, edges[:-1]) / np.diff(edges) / counts.mean(), edges, fill=True)
        axes.axhline(1, color="0.2", linewidth=0.8)
        _append_title(axes, LABELS[index])
        axes.set(xlabel="Rank of the observation")
    panels[0].set_ylabel("Relative frequency")
    return [
        _Plot(
            f"Rank histograms of {best.model.item()}",
            figure,
            "A flat histogram is calibrated; a U shape is underdispersed.",
        ),
        _build_table("Spread-error ratio", scores.spread_over_error, "z.2f"),
        _build_table("Mean CRPS, K", scores.crps.mean("case"), KELVIN_FORMAT),
    ]


def _plot_latent_space(experiment: Experiment) -> Blocks:
    space = analyses.latent_space(experiment)
    figure, (variance_axes, correlation_axes) = _create_panels(2, 2, 2.1)
    for name in space.reduction.values:
        selection = space.sel(reduction=name)
        variance_axes.plot(
            selection.dimension,
            100 * selection.share,
            "o-",
            label=f"{name}: {selection.explained.item():.0%} together",
        )
    variance_axes.set(xlabel="Latent dimension", ylabel="Variance explained alone (%)")
    _add_legend(figure, variance_axes)
    matrix = abs(space.pc_correlation.sel(reduction="ae"))
    mesh = correlation_axes.pcolormesh(
        matrix.pc + 1, matrix.dimension, matrix, vmin=0, vmax=1, shading="nearest"
    )
    correlation_axes.set(xlabel="Principal component", ylabel="Autoencoder dimension")
    figure.colorbar(mesh, label="|r|")
    blocks: Blocks = [
        _Plot("Explained variance of the test years", figure),
        _Plot("Explained variance in each cell", _draw_maps(space.local_explained, "R²", "viridis", (0, 1))),
    ]
    for name in space.reduction.values:
        patterns = space.pattern.sel(reduction=name)[:_PATTERN_COUNT]
        figure = _draw_maps(patterns, "K", "RdBu_r", compute_colour_limits([patterns.values], centred=True))
        blocks.append(
            _Plot(
                f"Leading patterns: {name}",
                figure,
                "Response to one standard deviation of each latent variable.",
            )
        )
    return blocks


def _plot_skill_curves(experiment: Experiment) -> Blocks:
    blocks: Blocks = []
    for title, skill in (
        ("Latent size", analyses.skill_against_latent_size(experiment)),
        ("Training years", analyses.skill_against_training_length(experiment)),
    ):
        figure, panels = _create_panels(skill.sizes["score"], 3, 1.5)
        for axes, score in zip(panels, skill.score.values, strict=True):
            axes.plot(
                skill[skill.dims[0]], skill.sel(score=score), "o-", markersize=3, label=skill.model.values
            )
            _append_title(axes, LABELS[score])
            axes.set(xlabel=title, ylabel="r")
        _add_legend(figure, panels[0])
        blocks.append(_Plot(f"Skill against {title.lower()}", figure))
    return blocks


def _build_ablation_table(experiment: Experiment) -> Blocks:
    gains = analyses.memory_and_nonlinearity(experiment).to_dataarray("gain from")
    return [_build_table("The reservoir's gain in mean local r, against rc_nm and rc_l", gains, "+z.1%")]


def _plot_enso_nonlinearity(train: Inputs, variable: str) -> Blocks:
    fit = analyses.enso_nonlinearity(train, variable)
    figure, (axes,) = _create_panels(1, 1, 2.2)
    line = np.linspace(fit.pc1.min().item(), fit.pc1.max().item())
    axes.plot(fit.pc1, fit.pc2, "o", line, np.polyval([fit.alpha.item(), fit.b.item(), fit.c.item()], line))
    axes.set(xlabel="PC 1 (standard deviations)", ylabel="PC 2 (standard deviations)")
    caption = f"Tropical Pacific {variable}, December to February. Alpha is {fit.alpha.item():.2f}."
    return [_Plot("ENSO nonlinearity", figure, caption)]


def _plot_running_error(scores: xr.Dataset) -> Blocks:
    running = analyses.running_error(scores)
    indices = [index for index in ("gmst", "nino34") if index in scores["index"]]
    figure, panels = _create_panels(len(indices), 2, 2.1)
    for axes, index in zip(panels, indices, strict=True):
        selection = running.sel(index=index)
        axes.plot(selection.year, selection.rmse.T, label=selection.model.values.squeeze())
        axes.plot(selection.year, selection.deviation, "k:", label="index standard deviation")
        _append_title(axes, LABELS[index])
        axes.set(xlabel="Year", ylabel="30-year RMSE (K)")
    _add_legend(figure, panels[0])
    return [
        _Plot("Running error", figure),
        _build_table(
            "Correlation of the running RMSE with the running standard deviation of the index",
            running["correlation"],
            "z.2f",
        ),
    ]


def _plot_enso_classes(scores: xr.Dataset) -> Blocks:
    errors, best = analyses.errors_by_enso_class(scores), scores.model.values[0]
    counts = ", ".join(f"{LABELS[n.enso_class.item()]} {n.item()}" for n in errors.years)
    blocks: Blocks = [
        f"A year is extreme beyond one standard deviation of the training years. Test years: {counts}.",
        _build_table("RMSE of Niño 3.4, K", errors.rmse.sel(index="nino34"), KELVIN_FORMAT),
        _Plot(f"RMSE of {best} by class", _draw_maps(errors.local_rmse.sel(model=best), "K", "magma_r")),
    ]
    if (extreme := scores.enso != "moderate").any():
        figure, panels = _create_panels(2, 2, 2.1)
        for axes, index in zip(panels, ("nino34", "gmst"), strict=True):
            axes.boxplot(scores.crps.sel(index=index, case=extreme).values.T)
            axes.set_xticks(1 + np.arange(scores.sizes["model"]), scores.model.values, rotation=30)
            _append_title(axes, LABELS[index])
            axes.set(ylabel="CRPS (K)")
        blocks.append(_Plot("CRPS in extreme years", figure))
    return blocks


def _create_panels(count: int, columns: int, height: float) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((PAGE_WIDTH if count > 1 else PAGE_WIDTH / 2, rows * height), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for index, axes in enumerate(panels if count > 1 else ()):
        axes.set_title(format_panel_letter(index))
    return figure, panels


def _append_title(axes: Any, title: str) -> None:
    axes.set_title(f"{axes.get_title('left')} {title}".strip())


def _add_legend(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)


def _draw_maps(
    fields: xr.DataArray, units: str, colormap: str, limits: tuple[float, float] | None = None
) -> Figure:
    """Draw a map for each element of the first dimension of `fields`, on one colour scale."""
    lon, lat = fields.lon.values, fields.lat.values
    lon, lat = np.meshgrid(lon, lat) if lon.ndim == 1 else (lon, lat)
    coordinates = {"lon": (("y", "x"), lon.astype(float)), "lat": (("y", "x"), lat.astype(float))}
    limits = limits or compute_colour_limits([fields.values], centred=False)
    panels = []
    for name, values in zip(map(str, fields[fields.dims[0]].values), fields.values, strict=True):
        field = xr.DataArray(values, coordinates, ("y", "x"), attrs={"units": units})
        panels.append(MapPanel(name, LABELS.get(name, name), field, colormap, limits))
    return draw_panels(panels, 3 if len(panels) > 2 else 2, aspect=1)[0]


def _build_table(caption: str, values: xr.DataArray, format_spec: str) -> Table:
    row_labels, column_labels = (values[dimension].values for dimension in values.dims)
    rows = [
        [str(name), *format_values(row, format_spec)] for name, row in zip(row_labels, values, strict=True)
    ]
    return Table(caption, [str(values.dims[0]).capitalize(), *(LABELS[name] for name in column_labels)], rows)
