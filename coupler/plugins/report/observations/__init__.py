"""The observed climatologies and published values that the scorecard compares with. NOTICE has their terms."""
