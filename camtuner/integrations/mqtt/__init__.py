"""Publishes each camera's state and accepts commands over MQTT, with Home Assistant discovery."""
