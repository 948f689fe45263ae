"""Simulates a camera: footage, lighting, weather, a sensor, and the effect of the controls. It has no tuning logic."""
