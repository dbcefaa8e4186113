import numpy as np
import pytest

from seamline.errors import BlowUpError
from seamline.fields import ATMOSPHERE_FIELDS, OCEAN_FLUX_FIELDS, OCEAN_SURFACE_FIELDS
from seamline.time import parse_date
from seamline.validation import RangeValidator

TIME = parse_date("2001-03-04 06:00", "noleap")
TABLE = ATMOSPHERE_FIELDS | OCEAN_SURFACE_FIELDS | OCEAN_FLUX_FIELDS


@pytest.mark.parametrize("name", TABLE)
def test_invalid_value_is_reported_with_its_location_and_time(name):
    validator = RangeValidator(
        "The model", TABLE, np.array([10.0, 200.0, 350.0]), np.array([[-30.0], [45.5]])
    )
    low, high = TABLE[name].valid
    values = np.full((2, 3), (low + high) / 2, np.float32)
    validator.check({name: values}, TIME)
    for invalid in (np.nan, np.inf, -np.inf, 1e20, low - 0.01 * (high - low), high + 0.01 * (high - low)):
        values[1, 1] = invalid
        with pytest.raises(BlowUpError, match=f"{name} = .* at 45.50N 160.00W on 2001-03-04 06:00.*1 of 6"):
            validator.check({name: values}, TIME)
