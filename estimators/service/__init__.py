"""The ZeroMQ service that runs the estimators, and its client."""
