"""Check an atmosphere's optional dependencies without importing it."""

import re
from importlib.metadata import EntryPoint, distributions


def find_missing_packages(entry_point: EntryPoint) -> list[str]:
    """List the uninstalled packages of the extra that `entry_point` names, as in `module:Class [extra]`."""
    requirements = (entry_point.dist and entry_point.dist.requires) or []
    package_names = [
        re.split(r"[^\w.-]", line)[0]
        for line in requirements
        if any(re.search(rf"extra == .{re.escape(extra)}['\"]", line) for extra in entry_point.extras)
    ]
    return [name for name in package_names if not any(distributions(name=name))]
