"""A Siamese MobileNet that distinguishes a frame with new content from one that differs only in lighting."""
