"""Tabulates a camera's lighting over a day, as in Paul et al. 2022, and renders frames at any time of day."""
