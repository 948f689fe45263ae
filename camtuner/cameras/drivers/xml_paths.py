"""Builds ElementTree paths for cameras' XML, whose namespaces differ between models."""


def add_namespace_wildcards(path: str) -> str:
    """Returns `path` with `{*}` before each element name, so that it matches in any XML namespace."""
    return "/".join(f"{{*}}{part}" for part in path.split("/"))
