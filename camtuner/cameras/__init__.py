"""Drivers that talk to real cameras."""
