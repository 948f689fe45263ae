"""Trains the plate reader, and the models that predict its results."""
