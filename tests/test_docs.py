import re
import shlex

import pytest
import typer
from ruamel.yaml import YAML

from coupler import cli
from coupler.rundir.metrics import _MEMBER_GAUGE_HELP
from tests import reference
from tests.helpers.cli import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_up_to_date():
    assert reference.PATH.read_text() == reference.render_reference(), "run: python -m tests.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}


def test_the_commands_shown_are_understood():
    cli.add_commands()
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(r"^\s*(?:\.venv/bin/)?seamline (\S.*)", text, re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        command, arguments = typer.main.get_command(cli.app), shlex.split(line, comments=True)
        while hasattr(command, "commands") and arguments and arguments[0] in command.commands:
            command = command.commands[arguments.pop(0)]
        assert command.name, line
        options = {
            option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word for word in arguments if re.fullmatch(r"--?[a-z-]+", word)} <= options, line


def test_alert_rules_use_metrics_that_exist():
    rules = YAML().load(ROOT / "deploy" / "alerts.yml")["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"seamline_(\w+)", rule["expr"])}
    assert used
    assert used <= {"state", "alarm", "budget", "updated_timestamp_seconds", *_MEMBER_GAUGE_HELP}
