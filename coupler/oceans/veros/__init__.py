"""The Veros ocean under Seamline's sea ice. It steps inside the router process. See docs/veros.md."""
