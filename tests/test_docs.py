import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("estimators/**/*.md")]


def read_heading_anchors(page):
    """Returns the URL fragment that GitHub generates for each heading of the Markdown file `page`."""
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    """Each relative link in a Markdown page points to an existing path and, if it has an anchor, to an existing
    heading.
    """
    for link_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / link_path if link_path else page
        assert target_path.exists(), link_path
        if anchor:
            assert anchor in read_heading_anchors(target_path), f"{link_path}#{anchor}"
