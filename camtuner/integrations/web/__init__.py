"""The daemon's web page, with its health and metrics endpoints."""
