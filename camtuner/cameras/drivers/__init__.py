"""Drivers that read and write a camera's controls: one for each vendor API or protocol."""
