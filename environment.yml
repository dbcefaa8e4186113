# The ocean's side of a cluster, from conda-forge. In Seamline's source directory:
#   conda env create -f environment.yml
# It has no torch and no mpi4py: docs/install.md says how to add each.
name: seamline
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.14
  - cartopy>=0.26
  - cftime>=1.6
  - fonttools>=4.69
  - gsw>=3.6.23
  - jinja2>=3.1
  - matplotlib-base>=3.11
  - netcdf4>=1.7
  - numba>=0.68,<0.69
  - numpy>=2.5
  - prometheus_client>=0.27
  - psutil>=7.2
  - pydantic>=2.14
  - python-xxhash>=4.1
  - rich>=15.0
  - ruamel.yaml>=0.19
  - safetensors>=0.8
  - scipy>=1.18
  - shapely>=2.2
  - structlog>=26.1
  - threadpoolctl>=3.8
  - typer>=0.37
  - watchdog>=7.1
  - xarray>=2026.12
  - pip
  - pip:
      - .
