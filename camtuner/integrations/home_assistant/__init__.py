"""What the Home Assistant add-on does before the daemon starts."""
