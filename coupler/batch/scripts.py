"""Job scripts from templates."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from coupler.batch.environment import get_environment_path
from coupler.batch.jobs import OCEAN, Jobs, format_worker_role
from coupler.config.settings import RunSettings
from coupler.oceans.registry import open_ocean
from coupler.supervisor.worker_monitor import PYTHON_MODULE_ARGUMENTS
from seamline.errors import SetupError

TEMPLATES = Path(__file__).with_name("templates")
_MAX_TEMPLATE_BYTES = 1_000_000


def render_scripts(jobs: Jobs, settings: RunSettings, overrides: Sequence[str]) -> dict[str, str]:
    """Return the script of each role. docs/clusters.md lists the template variables."""
    batch, root = settings.batch, jobs.run_directory.root
    if batch.templates and not batch.templates.is_dir():
        raise SetupError(f"batch.templates={batch.templates} is not a directory.", "Correct the path.")
    for path in batch.templates.glob("*.sh") if batch.templates else ():
        if path.stat().st_size > _MAX_TEMPLATE_BYTES:
            raise SetupError(
                f"{path} is larger than {_MAX_TEMPLATE_BYTES:,} bytes.",
                "Keep only job templates in batch.templates.",
            )
    loader = jinja2.FileSystemLoader([path for path in (batch.templates, TEMPLATES) if path])
    environment = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quote"] = lambda text: shlex.quote(str(text))
    minutes = -(-batch.time.seconds // 60)
    roles = [format_worker_role(index) for index in range(settings.workers)]
    shared = {
        "batch": batch,
        "folder": root,
        "name": re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)[:40],
        "time": f"{minutes // 60:02d}:{minutes % 60:02d}:00",
        "environment_file": get_environment_path(jobs.run_directory).relative_to(root),
        "members": settings.parallel_count,
        "tasks": settings.parallel_count * open_ocean(settings.ocean).cores,
        "worker_scripts": [jobs.get_script_path(role).relative_to(root) for role in roles],
        "worker_outputs": [jobs.get_log_path(role).relative_to(root) for role in roles],
    }

    def render(template: str, role: str, side: Any, *options: str) -> str:
        arguments = [
            str(side.python or sys.executable),
            *PYTHON_MODULE_ARGUMENTS,
            "job",
            str(root),
            jobs.name,
            *options,
        ]
        arguments += [f"--set={override}" for override in overrides]
        variables = {"side": side, "command": shlex.join(arguments)}
        files = {
            "output": jobs.get_log_path(role).relative_to(root),
            "exit_note": jobs.get_exit_marker_path(role).relative_to(root),
        }
        name = f"{batch.scheduler}-{template}.sh"
        try:
            script = environment.get_template(name).render(shared | variables | files)
        except (jinja2.TemplateError, UnicodeError, RecursionError) as error:
            raise SetupError(f"The template {name}: {error}.", "Correct it.") from None
        if shlex.join(PYTHON_MODULE_ARGUMENTS) not in script:
            raise SetupError(f"The template {name} does not run Seamline.", "Put {{ command }} in it.")
        return script

    workers = {role: render("worker", role, batch.worker, f"--worker={n}") for n, role in enumerate(roles)}
    return workers | {OCEAN: render(batch.layout, OCEAN, batch.ocean)}
