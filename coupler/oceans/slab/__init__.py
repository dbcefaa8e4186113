"""The slab ocean: a mixed layer with thermodynamic sea ice, which steps inside the router process."""
