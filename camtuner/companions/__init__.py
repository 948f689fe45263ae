"""Four smaller tools that tuning does not need: filter, detector, steer and scan."""
