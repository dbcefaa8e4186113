"""Ocean dynamics: transports, the mixed layer and the equatorial section.

`faces` turns a member's variables into volume transports. `transports` and `stratification` hold the algorithms, and
`fields` applies them to one period at a time, for the report and for `coupler.plugins.report.dynamics`.
"""
