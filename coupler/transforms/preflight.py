"""The preflight check of the `perturbations` section."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from coupler.config.settings import RunSettings
from coupler.transforms.interface import Exchange, TransformContext
from coupler.transforms.plugin import NamedTransform, build_transform
from seamline.description import Description
from seamline.error_collector import ErrorCollector, MultipleSetupError
from seamline.errors import SeamlineError, SetupError
from seamline.fields import (
    ATMOSPHERE_FIELDS,
    DIAGNOSTIC_FLUX_FIELDS,
    OCEAN_FLUX_FIELDS,
    OCEAN_SURFACE_FIELDS,
    Fields,
    FieldTable,
)
from seamline.grid import CurvilinearGrid
from seamline.time import Window


def check_transforms(
    settings: RunSettings, ocean_grid: CurvilinearGrid, description: Description, run_yaml: Path
) -> list[str]:
    """Build each transform, call its `check_setup` for each member's period, and apply it once to synthetic fields.

    Returns:
        Lines for the plan that `seamline check` prints.

    Raises:
        SetupError: Lists every transform that failed.
    """
    if not settings.perturbations:
        return []
    # A hindcast set has a period for each start date. The first member of each stands for the others.
    members = {spec.period: spec.index for spec in reversed(settings.list_members())}
    first, *others = sorted(members, key=members.__getitem__)
    context = TransformContext(
        ocean_grid,
        description,
        first,
        settings.get_exchange_step(description.step),
        freshwater_correction=settings.ocean.describe_freshwater_correction(),
    )
    errors, lines, output_names = ErrorCollector(), list[str](), set[str]()
    for name, section in settings.perturbations.items():
        with errors.collect_errors():
            try:
                transform = build_transform(name, section, context, run_yaml)
                lines += [f"{name}: {line}" for line in (section.action, *transform.check_setup())]
                _register_output_names(transform, output_names)
                _apply_to_synthetic_fields(transform, context)
                for period in others:
                    member_context = replace(context, period=period, member=members[period])
                    build_transform(name, section, member_context, run_yaml).check_setup()
            except OSError as error:
                raise SetupError(
                    f"perturbations.{name}: {error}.", "Check the files that it reads."
                ) from None
            except SeamlineError as error:
                for each in error.errors if isinstance(error, MultipleSetupError) else [error]:
                    prefix = "" if f"perturbations.{name}" in each.cause else f"perturbations.{name}: "
                    with errors.collect_errors():
                        raise SetupError(prefix + each.cause, each.cure, each.evidence) from None
    errors.raise_if_any()
    return lines


def _register_output_names(transform: NamedTransform, used_names: set[str]) -> None:
    for name in transform.output_attributes:
        if name in used_names or not name.isidentifier():
            raise SetupError(
                f"the output variable name {name!r} is invalid or already used.",
                "Use letters, digits and underscores in output_fields, or rename the perturbation.",
            )
        used_names.add(name)


def _apply_to_synthetic_fields(transform: NamedTransform, context: TransformContext) -> None:
    """Detect exceptions, unknown fields and wrong shapes. The values are arbitrary, so they are not checked."""
    atmosphere, start = context.atmosphere, context.period.start
    window = Window(start, start + atmosphere.step)
    provided = {name: ATMOSPHERE_FIELDS[name] for name in atmosphere.provides}
    extra = {name: np.ones(atmosphere.grid.shape, np.float32) for name in atmosphere.extra}
    exchange = Exchange(
        window,
        Window(start, start + context.exchange_step),
        _fill_with_midrange(provided, atmosphere.grid.shape) | extra,
        _fill_with_midrange(OCEAN_SURFACE_FIELDS, transform.shape),
        _fill_with_midrange(OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS, transform.shape),
        defaultdict(float),
    )
    with np.errstate(all="ignore"):
        transform.transform_surface(_fill_with_midrange(OCEAN_SURFACE_FIELDS, transform.shape), window)
        transform.transform_fluxes(exchange)
        transform.get_output()
        transform.set_state(*transform.get_state())


def _fill_with_midrange(table: FieldTable, shape: tuple[int, ...]) -> Fields:
    return {name: np.full(shape, np.mean(field.valid), np.float32) for name, field in table.items()}
