"""Pan and tilt: one driver for each protocol."""
