"""Estimates the orientation of a head from a webcam frame."""
