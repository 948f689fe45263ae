"""Generates training and test data: variants of the user's images, scored with the user's analytic."""
