"""Statistical emulators of annual fields."""
