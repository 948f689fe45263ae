"""The neural networks of the companion tools: training with PyTorch, and inference without it."""
