"""The base layer of all three packages. It imports no other part of the project."""
