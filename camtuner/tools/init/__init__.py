"""The implementation of `camtuner init`, which creates a configuration from a camera's address."""
