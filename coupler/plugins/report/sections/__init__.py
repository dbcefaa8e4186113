"""The sections of the page. Each builds figures and tables from a `Comparison`."""
