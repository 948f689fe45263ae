"""Image types, codecs, measurements, and the model of how image controls transform a frame."""
