"""Synthesises training images for the plate locator, trains it, and evaluates it."""
