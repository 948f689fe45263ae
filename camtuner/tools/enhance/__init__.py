"""Implements `camtuner enhance`, which applies the agent's adjustment in software, for cameras with no API."""
