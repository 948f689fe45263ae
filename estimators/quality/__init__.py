"""Runs the quality estimators, which predict how well a detector would perform on an image. It needs no PyTorch."""
