"""Vendor-neutral types for camera controls and their values."""
