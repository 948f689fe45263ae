"""Measures the speed, size and position of the people and cars that move in front of a camera."""
