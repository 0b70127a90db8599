"""One HTML file with its pictures inside. All text is escaped, and the page may load nothing."""

from __future__ import annotations

import base64
import io
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kernelmed import DISCLAIMER, __version__

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; border-bottom: 2px solid #2b5d8c; padding-bottom: .3rem; }
h2 { font-size: 1.15rem; margin-top: 1.8rem; break-after: avoid; }
table { border-collapse: collapse; margin: .8rem 0; }
th, td { border-bottom: 1px solid #d5dae2; padding: .25rem .7rem; text-align: left; overflow-wrap: break-word; }
thead th { border-bottom: 2px solid #8893a5; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.lead { font-size: 1.2rem; font-weight: 600; }
.warning { border-left: 4px solid #c77700; background: #fff6e5; padding: .5rem .8rem; white-space: pre-line; }
figure { margin: 1rem 0; } img { max-width: 100%; }
figcaption, footer, .settings { color: #556074; font-size: .85rem; overflow-wrap: anywhere; }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(18rem, 1fr)); gap: .8rem; }
.gallery figure { margin: 0; }
footer { margin-top: 2rem; border-top: 1px solid #d5dae2; padding-top: .5rem; }
figure, tr, .warning { break-inside: avoid; }
@page { margin: 16mm; }
@media print { body { margin: 0; max-width: none; font-size: 10.5pt; } img { max-height: 11cm; } }
"""
_NUMBER = re.compile(r"[-+]?\d|\u2013|$")
_PNG = b"\x89PNG"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Report:
    """A page built from top to bottom. Each method returns the report, so calls can be chained."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[str] = []

    def heading(self, text: str) -> Report:
        return self._add(f"<h2>{escape(text)}</h2>")

    def lead(self, text: str) -> Report:
        """The finding, in large type."""
        return self._add(f'<p class="lead">{escape(text)}</p>')

    def text(self, text: str) -> Report:
        return self._add(f"<p>{escape(text)}</p>")

    def warning(self, text: str) -> Report:
        return self._add(_warning(text))

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Report:
        """Numbers are rounded for reading. Pass text to choose the format."""
        cells = [[shown(value) for value in row] for row in rows]
        numeric = [all(_NUMBER.match(row[index]) for row in cells) for index in range(len(columns))]
        styles = [' class="number"' if index and numeric[index] else "" for index in range(len(columns))]

        def line(tag: str, row: Sequence[str]) -> str:
            pairs = zip(styles, row, strict=True)
            return "<tr>" + "".join(f"<{tag}{style}>{escape(cell)}</{tag}>" for style, cell in pairs) + "</tr>"

        body = "".join(line("td", row) for row in cells)
        return self._add(f"<table><thead>{line('th', columns)}</thead><tbody>{body}</tbody></table>")

    def facts(self, facts: Mapping[str, Any]) -> Report:
        rows = "".join(
            f"<tr><th>{escape(name)}</th><td>{escape(shown(value))}</td></tr>" for name, value in facts.items()
        )
        return self._add(f"<table>{rows}</table>")

    def links(self, targets: Mapping[str, str]) -> Report:
        """Links, by their text, to files at paths relative to this page."""
        items = "".join(f'<li><a href="./{quote(path)}">{escape(text)}</a></li>' for text, path in targets.items())
        return self._add(f"<ul>{items}</ul>")

    def picture(self, picture: Picture | bytes, caption: str = "") -> Report:
        """A Pillow picture, or the bytes of a PNG or JPEG file."""
        return self._add(_figure(picture, caption))

    def gallery(self, pictures: Iterable[tuple[Picture | bytes, str]]) -> Report:
        """Captioned pictures side by side."""
        return self._add(f'<div class="gallery">{"".join(_figure(*each) for each in pictures)}</div>')

    def html(self, warnings: Iterable[str] = (), settings: Mapping[str, Any] | None = None) -> str:
        """The page, with the warnings above its content and the settings below."""
        listed = "; ".join(
            f"{name} = {shown(value)}" for name, value in (settings or {}).items() if value not in (None, [])
        )
        return "\n".join([
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self.title)}</title><style>{_STYLE}</style></head><body>",
            f"<h1>{escape(self.title)}</h1>",
            *map(_warning, warnings),
            *self._blocks,
            f'<h2>Settings</h2><p class="settings">{escape(listed)}</p>' if listed else "",
            f"<footer>{DISCLAIMER} Version {__version__}.</footer></body></html>\n",
        ])  # fmt: skip

    def write(self, path: Path, warnings: Iterable[str] = (), settings: Mapping[str, Any] | None = None) -> None:
        path.write_text(self.html(warnings, settings), "utf-8")

    def _add(self, block: str) -> Report:
        self._blocks.append(block)
        return self


def shown(value: Any) -> str:
    """A value as people read it: four significant digits, and a dash where it is missing."""
    if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
        return "\u2013"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{float(value):.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return str(value)


def _warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def _figure(picture: Picture | bytes, caption: str) -> str:
    if not isinstance(picture, bytes):
        buffer = io.BytesIO()
        picture.save(buffer, "PNG", compress_level=1)
        picture = buffer.getvalue()
    source = f"data:image/{'png' if picture.startswith(_PNG) else 'jpeg'};base64,{base64.b64encode(picture).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
