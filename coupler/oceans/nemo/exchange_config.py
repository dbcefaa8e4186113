"""The parameters of the exchange, which the supervisor passes to the router in a file in the work directory."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from nemo_config.fields import VERSIONS, Version

EXCHANGE_CONFIG_FILE = "coupling.json"


class ExchangeConfig(BaseModel):
    """Values from the namelists and the grid, so that the router need not read either."""

    format: Literal[1] = 1
    version: str  # a key of `VERSIONS`
    shape: tuple[int, int]  # (y, x)
    ice_steps: int  # per coupling period
    renamed: dict[str, str] = {}
    sublimates: bool = True  # if False, all evaporation is taken from the water
    receives_runoff: bool = False

    @property
    def nemo_version(self) -> Version:
        return VERSIONS[self.version].rename_fields(self.renamed).with_runoff(self.receives_runoff)

    def write(self, directory: Path) -> None:
        (directory / EXCHANGE_CONFIG_FILE).write_text(self.model_dump_json())

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / EXCHANGE_CONFIG_FILE).read_text())
