"""Frame analysis: lighting, scene changes, overlays, previews, and the camera's response to its controls."""
