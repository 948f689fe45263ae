"""The implementation of `camtuner detector`."""
