"""The regression of the radiative imbalance on the warming (Gregory et al. 2004)."""

from dataclasses import dataclass

import numpy as np

from coupler.plugins.report.series import Estimate, fit_slope
from seamline.fields import Array


@dataclass(frozen=True)
class GregoryFit:
    forcing: Estimate  # W m-2: the imbalance at zero warming
    feedback: Estimate  # W m-2 K-1: the slope, negative if the climate is stable
    equilibrium_warming: (
        Estimate | None
    )  # K, at zero imbalance; None unless the feedback is significantly negative


def fit_gregory(warming: Array, imbalance: Array) -> GregoryFit:
    """Fit annual means of the experiment minus the control, in K and in W m-2 downward.

    The margins of both intercepts are propagated from those of the slope and of the mean, which are independent.
    """
    feedback = fit_slope(warming, imbalance)
    slope, mean_margin = feedback.value, feedback.margin * warming.std()
    forcing = Estimate(
        float(imbalance.mean() - slope * warming.mean()),
        float(np.hypot(mean_margin, feedback.margin * warming.mean())),
    )
    if slope + feedback.margin >= 0:
        return GregoryFit(forcing, feedback, None)
    margin = np.hypot(mean_margin, feedback.margin * imbalance.mean() / slope) / -slope
    return GregoryFit(forcing, feedback, Estimate(-forcing.value / slope, float(margin)))
