"""Renders self-contained HTML documents from Jinja templates, which share the macros of `document.html`."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from camtuner.core.times import format_timestamp


def render_document(template_path: Path, **values: object) -> bytes:
    """Renders the template at `template_path` to UTF-8 HTML. Text in `values`, which may be a user's, is escaped."""
    loader = FileSystemLoader([template_path.parent, Path(__file__).parent])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True)
    template = environment.get_template(template_path.name)
    return template.render(format_timestamp=format_timestamp, **values).encode()
