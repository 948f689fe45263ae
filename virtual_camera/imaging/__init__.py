"""Simulates the effect of weather, motion, a sensor and a camera's controls on images."""
