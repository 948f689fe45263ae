"""The implementation of `camtuner check`, which tests a configuration and its cameras."""
