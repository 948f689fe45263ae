"""Compares camtuner with reference methods on simulated cameras. The daemon imports nothing from this package."""
