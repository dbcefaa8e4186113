"""ACE models, stepped by unmodified fme."""

from atmos_adapter.ace.adapter import Ace

__all__ = ["Ace"]
