"""Writes docs/reference.md from the code: `python -m tests.reference`."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic._internal._docs_extraction import extract_docstrings_from_cls

from coupler.config.ocean_settings import load_driver_class
from coupler.config.settings import RunSettings
from coupler.perturbations.settings import RegionSettings
from coupler.router.conservation import CONSERVATION_TERMS
from coupler.router.diagnostics import variables
from coupler.router.diagnostics.budget import describe_budget_terms
from coupler.router.runoff.transform import RunoffTransform
from coupler.transforms.plugin import load_transform_class
from seamline import fields

PATH = Path(__file__).resolve().parents[1] / "docs" / "reference.md"


def format_table(headings, rows):
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(' '.join(str(cell).split()) for cell in line)} |" for line in lines)


def walk_annotation(annotation):
    yield annotation
    for part in get_args(annotation):
        yield from walk_annotation(part)


def find_sections(annotation):
    return [
        part
        for part in walk_annotation(annotation)
        if get_origin(part) is None and isinstance(part, type(BaseModel))
    ]


def iter_key_rows(model, prefix=""):
    # Read here and not by the models themselves, where it would slow the start of every process.
    docstrings = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        docstrings |= extract_docstrings_from_cls(base, use_inspect=True)
    for name, field in model.model_fields.items():
        if sections := find_sections(field.annotation):
            if prefix:
                yield from iter_key_rows(sections[0], f"{prefix}{name}.")
            continue
        default = "required" if field.is_required() else field.default
        default = json.dumps(default) if isinstance(default, bool | list | tuple | dict) else default
        choices = [
            c
            for part in walk_annotation(field.annotation)
            if get_origin(part) is Literal
            for c in get_args(part)
        ]
        text = docstrings.get(name, "")
        if choices and not all(str(choice) in text for choice in choices):
            text += f" One of: {', '.join(map(str, choices))}."
        yield f"`{prefix}{name}`", "" if default is None else default, text


def iter_sections():
    yield "# Reference\n\nGenerated from the code by `python -m tests.reference`.\n\n## run.yaml"
    yield "Keys and choices may have any letter case. Relative paths start at the run directory."
    headings = ["Key", "Default", "Meaning"]
    yield format_table(headings, iter_key_rows(RunSettings))
    for name, field in RunSettings.model_fields.items():
        if sections := find_sections(field.annotation):
            yield f"### {name}"
        if name == "ocean":
            sections = [load_driver_class(model).Settings for model in ("mixed_layer", "nemo", "veros")]
        for section in sections:
            yield " ".join(section.__doc__.split())
            yield format_table(headings, iter_key_rows(section, f"{name}."))
        if name == "perturbations":
            yield "The keys of the [built-in actions](perturbations.md), and of their regions:"
            actions = [load_transform_class("", action) for action in ("restore", "scale", "replace")]
            rows = {row[0]: row for each in actions for row in iter_key_rows(each.Settings, "NAME.")}
            yield format_table(headings, [*rows.values(), *iter_key_rows(RegionSettings, "NAME.region.")])

    yield "## Exchanged fields\n\nA value outside its range stops the run. Sea is water and ice together."
    groups = {"From the atmosphere": fields.ATMOSPHERE_FIELDS, "From the ocean": fields.OCEAN_SURFACE_FIELDS}
    for title, group in (
        groups
        | {
            "To the atmosphere": fields.LOWER_BOUNDARY_FIELDS,
            "To the ocean": fields.OCEAN_FLUX_FIELDS | fields.RUNOFF_FIELDS,
        }
    ).items():
        yield f"### {title}"
        rows = (
            (
                f"`{f.name}`",
                f.units,
                f.positive or "",
                f.per_area_of,
                "{:g} to {:g}".format(*f.valid),
                f.meaning,
            )
            for f in group.values()
        )
        yield format_table(["Field", "Unit", "Positive", "Per area of", "Range", "Meaning"], rows)

    yield "## Output variables"
    for title, group in {"atmosphere": variables.ATMOSPHERE, "ocean": variables.OCEAN}.items():
        yield f"### {title}_*.nc"
        about = {variable.name: variable.get_attributes() for variable in group}
        rows = ((f"`{name}`", a["units"], a.get("positive", ""), a["long_name"]) for name, a in about.items())
        yield format_table(["Variable", "Unit", "Positive", "Meaning"], rows)

    yield "## Budget terms\n\nHeat is in W m-2 and water in kg m-2 s-1, positive into the ocean."
    yield format_table(
        ["Term", "Meaning"],
        (
            (f"`{n}`", text)
            for lines in describe_budget_terms(RunoffTransform.budget_terms | CONSERVATION_TERMS).values()
            for n, text in lines.items()
        ),
    )


def render_reference():
    return "\n\n".join(iter_sections()) + "\n"


if __name__ == "__main__":
    PATH.write_text(render_reference())
