"""The report: figures, statistics and findings from output files.

`reductions` and `interior` hold the algorithms. `analyses` applies them to xarray objects, and `accumulate` applies
them in one pass over the files. `series` and `enso` analyse the resulting time series, `sections` define the figures
and tables, and `build` writes the page.
"""
