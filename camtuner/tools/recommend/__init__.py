"""Builds the output of `camtuner recommend` from the state directory."""
