"""The unit in which a licence plate's size and speed are measured."""

PLATE_ASPECT_RATIO = 4.7
"""A plate's height is taken as its width divided by this, which is the European format's ratio.

Formats differ in height, but all fit about eight characters in their width, so the width decides whether one is read.
"""
