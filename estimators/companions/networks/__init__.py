"""Code shared by the companion networks: the training loop, ONNX export and ONNX inference."""
