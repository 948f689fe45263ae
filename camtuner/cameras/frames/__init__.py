"""Frame sources, one module for each, and the decoding and checks that they share."""
