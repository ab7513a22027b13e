"""Reading a report's page."""

import html
import re


def tables(page):
    """The text of each cell, by table and line."""
    return [
        [_cells(line) for line in re.findall(r"<tr>(.*?)</tr>", table)]
        for table in re.findall(r"<table.*?</table>", page)
    ]


def headline(page):
    return {name: float(value) for value, name in re.findall(r'"finding"><b>([^<]*)</b>([^<]*)', page)}


def _cells(line):
    return [html.unescape(re.sub(r"<.*?>", "", cell)) for cell in re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", line)]
