"""The implementation of `camtuner steer`, which controls a pan/tilt camera from the operator's head pose."""
