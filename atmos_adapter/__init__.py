"""The atmosphere interface, and one adapter per atmosphere model."""
