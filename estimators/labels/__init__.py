"""Reads the ground truth of the user's images from the common label formats."""
