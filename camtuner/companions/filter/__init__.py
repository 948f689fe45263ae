"""The implementation of `camtuner filter`."""
