"""Reading and in-place editing of ISAPI documents. A camera refuses XML that has been serialised again."""

import re
from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from camtuner.cameras.base import UnreadableSettingsError
from camtuner.cameras.drivers.xml_paths import add_namespace_wildcards


def parse_document(document: bytes) -> Element:
    """Parses an ISAPI XML document. Raises `UnreadableSettingsError` if it is malformed or an error page."""
    if is_error_page(document):
        raise UnreadableSettingsError
    try:
        return ElementTree.fromstring(document.decode(errors="replace").strip())
    except ElementTree.ParseError:
        raise UnreadableSettingsError from None


def is_error_page(response: bytes) -> bool:
    """Returns whether `response` is plain text, empty or HTML, as from a web server whose ISAPI service is down."""
    return b"<" not in response or b"<html" in response.lower()


def get_text(tree: Element, path: str) -> str:
    """Returns the stripped text of the element at `path` in any namespace, or "" if it is absent."""
    return tree.findtext(add_namespace_wildcards(path), "").strip()


def get_content(tree: Element, path: str) -> str | None:
    """Returns the inner XML at `path`, without attributes or indentation. Returns None if the element is absent."""
    element = tree.find(add_namespace_wildcards(path))
    return None if element is None else _serialize_content(element)


def get_options(capabilities: Element, path: str) -> list[str]:
    """Returns the values that the `opt` attribute of the element at `path` lists."""
    capability = capabilities.find(add_namespace_wildcards(path))
    return [] if capability is None else [option.strip() for option in capability.get("opt", "").split(",")]


def get_child_contents(tree: Element, section: str) -> dict[str, str]:
    """Returns the inner XML of each child of `section`, by its local name."""
    children = tree.findall(f"{add_namespace_wildcards(section)}/*")
    return {_get_local_name(child): _serialize_content(child) for child in children}


def edit_document(document: bytes, contents: Mapping[str, str]) -> bytes:
    """Returns `document` with the inner XML at each path in `contents` replaced, and all other bytes unchanged.

    An absent element is appended to its parent, if the parent exists.
    """
    text = document.decode("latin-1")  # Latin-1 preserves every byte.
    for path, content in contents.items():
        text = _set_content(text, path, content)
    return text.encode("latin-1", "xmlcharrefreplace")


def _set_content(text: str, path: str, content: str) -> str:
    """Returns the XML `text` with the element at `path` set to `content`, or unchanged if its parent is absent."""
    *parent_names, name = path.split("/")
    start = 0
    end = len(text)
    for parent_name in parent_names:
        parent = _compile_element_pattern(parent_name).search(text, start, end)
        if parent is None or parent[1] is None:
            return text
        start, end = parent.span(1)
    element = _compile_element_pattern(name).search(text, start, end)
    if element and element[1] is not None:
        return text[: element.start(1)] + content + text[element.end(1) :]
    start, end = element.span() if element else (end, end)
    return f"{text[:start]}<{name}>{content}</{name}>{text[end:]}"


def _compile_element_pattern(name: str) -> re.Pattern[str]:
    """Returns a regular expression for the XML element `name`.

    Group 1 is its inner XML, or None if it is self-closing.
    """
    tag = re.escape(name)
    return re.compile(rf"<{tag}(?:\s[^>]*?)?(?:/>|(?<!/)>(.*?)</{tag}>)", re.S)


def _serialize_content(element: Element) -> str:
    """Returns the inner XML of `element` as ASCII, without namespaces, attributes or indentation."""
    parts = [escape((element.text or "").strip())]
    for child in element:
        name = _get_local_name(child)
        parts.append(f"<{name}>{_serialize_content(child)}</{name}>")
    return "".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def _get_local_name(element: Element) -> str:
    """Returns the tag of `element` without its namespace."""
    return element.tag.rpartition("}")[2]
