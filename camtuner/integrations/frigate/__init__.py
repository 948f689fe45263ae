"""Reads Frigate's cameras, its detector configuration, and the objects that it is tracking."""
