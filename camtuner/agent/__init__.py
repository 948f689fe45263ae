"""The reinforcement learning agents: their states, actions, value functions and stored policies.

The agents do no I/O; the time and the random generator are passed in. The docstring of `camtuner.control` defines the
terms, and docs/explanation/learning.md describes the method.
"""
