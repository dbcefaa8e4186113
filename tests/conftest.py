import os
import re

import pytest

# What a test may lack even where all packages are installed: data and programs that cannot be redistributed.
_OUTSIDE = re.compile(r"\.\./shared|SEAMLINE_NEMO|SEAMLINE_PBS_QUEUE|GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_a_package_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_a_package_is_missing((yield))


def _fail_if_a_package_is_missing(report):
    if (
        report.skipped
        and os.environ.get("SEAMLINE_ALL_PACKAGES")
        and not _OUTSIDE.search(str(report.longrepr))
    ):
        report.outcome, report.longrepr = "failed", f"skipped for want of a package: {report.longrepr}"
    return report
