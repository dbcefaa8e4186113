"""The error of an analysis that the data cannot support. The page lists each one."""

from seamline.errors import SetupError

MIN_YEARS = 3  # for trends, regressions and confidence intervals


class InsufficientDataError(SetupError):
    def __init__(self, requirement: str) -> None:
        super().__init__(f"This analysis requires {requirement}.")
        self.requirement = requirement
