"""Prescribed forcing from ERA5 or any CF netCDF: a complete atmosphere, or the fields that another lacks."""
