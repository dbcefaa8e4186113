"""Any prognostic model of earth2studio on a global latitude-longitude grid."""

from atmos_adapter.earth2studio.adapter import Earth2Studio

__all__ = ["Earth2Studio"]
