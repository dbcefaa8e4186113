"""The extension point for changing exchanged fields. The router applies transforms; the supervisor checks them."""

from coupler.transforms.interface import Exchange, Transform, TransformContext

__all__ = ["Exchange", "Transform", "TransformContext"]
