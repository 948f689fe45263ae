"""Simulated traffic: vehicles with plates, or people with faces, that cross a view in continuous time."""
