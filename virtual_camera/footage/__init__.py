"""Reads, plays and writes videos and directories of images."""
