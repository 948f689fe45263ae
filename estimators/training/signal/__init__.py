"""Generates labels for, and trains, the models whose input is the signal and noise of a pair of frames."""
