"""Generates labels for the exposure estimator from simulated sensors, and trains it."""
