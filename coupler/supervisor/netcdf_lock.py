"""Serializes the supervisor's calls into netCDF and HDF5, which are not thread-safe.

Each member has a thread, and one process may supervise several runs.
"""

import threading

NETCDF_LOCK = threading.RLock()
