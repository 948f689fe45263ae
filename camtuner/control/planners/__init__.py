"""The planners, which choose the trials of each group of controls."""
