"""The router process, which couples the ocean and the atmosphere for one leg of one member."""
