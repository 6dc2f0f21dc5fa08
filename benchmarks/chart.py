"""The benchmark's results as an SVG: a panel of bars for each wire and each of four cells."""

from collections.abc import Iterator
from html import escape
from math import isnan

from harness import Library, Results, number

SHOWN = ("short call, async", "101 messages, 20 tools, sync", "200-chunk stream, async", "start to first answer")
TITLES = {"openai": "OpenAI wire", "gemini": "Gemini wire"}
WIDTH, ROW, LABELS, BARS = 440, 19, 112, 260


def draw(results: dict[str, Results]) -> str:
    shapes: list[str] = []
    bottom = 0
    height = 44 + ROW * max(len(values) for cells in results.values() for values in cells.values())
    for column, (wire, cells) in enumerate(results.items()):
        for row, label in enumerate(label for label in cells if label.startswith(SHOWN)):
            shapes += panel(f"{TITLES[wire]}: {label}", cells[label], 12 + column * WIDTH, 56 + row * height)
            bottom = max(bottom, 40 + (row + 1) * height)
    size = f'width="{WIDTH * len(results)}" height="{bottom}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">',
            f'<rect {size} fill="#fff"/>',
            '<text x="12" y="24" font-size="14">Client CPU per call, and start-up time. Shorter is better.</text>',
            *shapes,
            "</svg>\n",
        ]
    )


def panel(title: str, values: dict[Library, float], left: int, top: int) -> Iterator[str]:
    values = {library: value for library, value in values.items() if not isnan(value)}
    yield f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>'
    for place, (library, value) in enumerate(sorted(values.items(), key=lambda item: item[1])):
        y, length = top + 10 + place * ROW, max(1.5, BARS * value / max(values.values()))
        colour = {"modelbay": "#0b6bcb", "floor": "#d0d7de"}.get(library.label, "#8c959f")
        yield f'<text x="{left + LABELS - 6}" y="{y + 11}" text-anchor="end">{escape(library.label)}</text>'
        yield f'<rect x="{left + LABELS}" y="{y}" width="{length:.1f}" height="14" fill="{colour}"/>'
        yield f'<text x="{left + LABELS + length + 5:.1f}" y="{y + 11}">{number(value)}</text>'
