"""Runs detectors that are stored as an ONNX, TFLite or OpenVINO model file."""
