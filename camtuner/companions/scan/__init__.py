"""The implementation of `camtuner scan`."""
