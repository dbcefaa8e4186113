"""Routing of the atmosphere's precipitation minus evaporation over land to the ocean. See docs/rivers.md."""
