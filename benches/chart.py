"""Draws the ratios that the benchmarks print as an SVG chart: `python3 benches/chart.py < results.txt`."""

import math
import re
import sys

COLOURS = {
    "kiddo": "#2b5d9b",
    "rstar": "#7fa8d9",
    "differential": "#8a8a8a",
    "FAISS": "#e8710a",
    "FAISS or NumPy": "#e8710a",
    "RapidFuzz": "#3f8f5b",
}
LEFT, DECADE, ROW = 220, 110, 22


def ratios(lines: list[str]) -> list[tuple[str, str, float]]:
    """Each scenario, peer, and how many times our time the peer took."""
    found, scenario = [], ""
    for line in lines:
        if match := re.match(r"  ([\w ]+): .* ([\d.]+)x ours", line):
            found.append((scenario, match[1], float(match[2])))
        elif not line.startswith(" "):
            scenario = line.strip()
    return found


def main() -> None:
    rows = ratios(sys.stdin.readlines())
    decades = math.ceil(math.log10(max(ratio for _, _, ratio in rows)))
    width, height = LEFT + decades * DECADE + 70, ROW * len(rows) + 56
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"', end=" ")
    print(f'font-family="sans-serif" font-size="13"><rect width="{width}" height="{height}" fill="white"/>')
    print(f'<text x="{LEFT}" y="16" font-weight="bold">Times faster than the peer, on one core (log scale)</text>')
    for power in range(decades + 1):
        x = LEFT + power * DECADE
        print(f'<path d="M{x} 26V{height - 24}" stroke="#ccc"/>')
        print(f'<text x="{x}" y="{height - 8}" text-anchor="middle">{10**power}x</text>')
    for row, (scenario, peer, ratio) in enumerate(rows):
        y, end = 40 + row * ROW, LEFT + DECADE * math.log10(ratio)
        print(f'<text x="{LEFT - 30}" y="{y + 4}" text-anchor="end">{scenario}, {peer}</text>')
        print(f'<path d="M{LEFT} {y}H{end:.0f}" stroke="{COLOURS[peer]}" stroke-width="15"/>')
        print(f'<text x="{max(end, LEFT) + 5:.0f}" y="{y + 4}">{ratio:g}x</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
