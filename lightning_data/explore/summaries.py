"""A titled list of facts, for a terminal and for a notebook."""

from html import escape

from lightning_data.errors import printable

Lines = list[tuple[str, str]]
"""Headings, which may be empty, and their texts."""

NO_MATH = "tex2jax_ignore mathjax_ignore"
"""The HTML classes that keep a notebook's MathJax from reading dollar signs in names."""


def html(text: str) -> str:
    """The text for an HTML element or attribute."""
    return escape(printable(text))


def as_text(title: str, lines: Lines) -> str:
    """A summary as text, aligned in two columns."""
    return "\n".join([title, *(f"  {heading:<11}{printable(text)}" for heading, text in lines)])


def as_html(title: str, lines: Lines) -> str:
    """A summary as an HTML table."""
    cell = 'style="text-align: left; padding: 0.1em 0.6em"'
    rows = "".join(f"<tr><th {cell}>{html(heading)}</th><td {cell}>{html(text)}</td></tr>" for heading, text in lines)
    return f'<table class="{NO_MATH}"><tr><th colspan="2" {cell}>{html(title)}</th></tr>{rows}</table>'
