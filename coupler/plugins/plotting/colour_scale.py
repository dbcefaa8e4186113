"""Colour scales, their colour bars, and the isolines and hatching that overlay a field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from coupler.plugins.plotting.style import MISSING_COLOUR
from seamline.fields import Array

_TICK_STEPS = (1, 2, 2.5, 5, 10)
_EXTENSIONS: Any = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}


@dataclass(frozen=True)
class ColourScale:
    colormap: str
    limits: tuple[float, float]
    label: str

    def make_mappable(self) -> Any:
        colormap = matplotlib.colormaps[self.colormap].with_extremes(bad=MISSING_COLOUR)
        return ScalarMappable(Normalize(*self.limits), colormap)

    def draw_bar(self, axes: Any, fields: Sequence[Array]) -> None:
        """Fill `axes` with a horizontal bar, with an arrow at each end that a value of `fields` exceeds."""
        low, high = self.limits
        tolerance = 1e-6 * (high - low)  # for float32 rounding, as in a concentration of 100 %
        is_below = any((field < low - tolerance).any() for field in fields)
        is_above = any((field > high + tolerance).any() for field in fields)
        ticks = MaxNLocator(4 if low == -high else 5, steps=_TICK_STEPS).tick_values(low, high)
        ticks = [tick for tick in ticks if low - tolerance <= tick <= high + tolerance]
        extend = _EXTENSIONS[is_below, is_above]
        Colorbar(axes, self.make_mappable(), orientation="horizontal", extend=extend, ticks=ticks)
        axes.yaxis.set_visible(False)
        axes.set_xlabel(self.label, ha="left", va="center")
        axes.xaxis.set_label_coords(1.09 if is_above else 1.04, 0.5)


def compute_colour_limits(fields: Sequence[Array], centred: bool) -> tuple[float, float]:
    """Return round limits that include the 1st to 99th percentile, symmetric about zero if `centred`."""
    valid = np.concatenate([field[np.isfinite(field)] for field in fields])
    low, high = np.percentile(valid, (1, 99)) if valid.size else (0, 1)
    if centred:
        high = (
            max(-low, high) or abs(valid).max() or 1
        )  # a local perturbation may cover under 1 % of the cells
        high = MaxNLocator(6, steps=_TICK_STEPS).tick_values(0, float(high))[-1]
        return -high, high
    ticks = MaxNLocator(16, steps=_TICK_STEPS).tick_values(low, high if high > low else low + 1)
    return ticks[0], ticks[-1]


def draw_contours(axes: Any, x: Array, y: Array, values: Array, levels: Sequence[float]) -> None:
    """Draw labelled isolines of the 2-D `values` at `levels`. Negative levels are dashed."""
    crossed = [level for level in sorted(levels) if (values < level).any() and (values > level).any()]
    if crossed and min(values.shape) > 1:
        contours = axes.contour(x, y, values, crossed, colors="black", linewidths=0.4)
        contours.clabel(fontsize=5, fmt=lambda level: f"{level:g}".replace("-", "\N{MINUS SIGN}"))


def draw_hatching(axes: Any, x: Array, y: Array, mask: Array) -> None:
    """Hatch the area where the 2-D `mask` is true."""
    if mask.any() and min(mask.shape) > 1:
        hatching = axes.contourf(x, y, mask.astype(float), [0.5, 1.5], colors="none", hatches=["///////"])
        hatching.set_hatchcolor("0.35")
