import pytest

pytest.importorskip("veros")
