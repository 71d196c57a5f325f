"""Draw docs/speed.svg from the first table of docs/performance.md. It needs matplotlib."""

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = {
    "Octavo": "#1f5fa8",
    "ik_llama.cpp, 8 bits": "#d9822b",
    "ik_llama.cpp, 4 bits": "#ecc094",
    "OpenVINO": "#8a8f98",
}
WORKS = ("prefill", "decode")


def read_table() -> list[dict[str, str]]:
    """Its rows. An empty model cell stands for the one above it."""
    blocks = (DOCS / "performance.md").read_text().split("\n\n")
    lines = next(block for block in blocks if block.startswith("|")).splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    for above, row in zip(rows, rows[1:], strict=False):
        row[0] = row[0] or above[0]
    return [dict(zip(names, row, strict=True)) for row in rows]


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = pyplot.subplots(1, len(WORKS), figsize=(9, 3), layout="constrained")
    table = read_table()
    for panel, work in zip(panels, WORKS, strict=True):
        rows = [row for row in table if row["Work"] == work]
        for place, (engine, colour) in enumerate(COLOURS.items()):
            across = [group + (place - 1.5) * 0.22 for group in range(len(rows))]
            rates = [float(row[engine] or "nan") for row in rows]
            panel.bar_label(panel.bar(across, rates, 0.21, color=colour, label=engine), fontsize=8)
        panel.set_xticks(range(len(rows)), [row["Model"] for row in rows])
        panel.set_yticks([])
        panel.set_title(f"{work.capitalize()}, tokens a second", loc="left")
        panel.spines[["top", "left", "right"]].set_visible(False)
    panels[-1].legend(frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
