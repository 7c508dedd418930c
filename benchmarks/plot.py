"""Draws docs/benchmarks.svg from the last run of `speed`."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import rig

PANELS = {
    "Recall at 100,000 memories, p50 ms (less is better)": {
        "Reverie, hybrid": "recall p50, Reverie, ms",
        "LanceDB, hybrid": "recall p50, LanceDB hybrid, ms",
        "Chroma, vectors only": "recall p50, Chroma vectors only, ms",
    },
    "Recall in the past, p50 ms (less is better)": {
        "Reverie": "recall p50 with as_of, Reverie, ms",
        "Chroma": "recall p50 in the past, Chroma, ms",
    },
    "Import of text, per second": {
        "Reverie": "import of text, Reverie, /s",
        "mem0": "import of text, mem0, /s",
    },
    "Import with vectors, per second": {
        name: f"import with vectors, {name}, /s" for name in ("Reverie", "LanceDB", "Chroma")
    },
}


def main() -> None:
    figures = json.loads((rig.RESULTS / "speed.json").read_text())
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "reverie", "font.size": 9}
    figure, grid = plt.subplots(2, 2, figsize=(9, 3.6), layout="constrained")
    for axes, (title, bars) in zip(grid.flat, PANELS.items(), strict=True):
        values = [figures[name] for name in bars.values()]
        drawn = axes.barh(list(bars), values, color=["#4453d6", "#a9adc4", "#a9adc4"])
        axes.bar_label(drawn, [f"{v:,.0f}" if v > 50 else f"{v:.1f}" for v in values], padding=3)
        axes.set(xticks=[], xlim=(0, 1.15 * max(values)))
        axes.set_title(title, loc="left", fontsize=9)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(Path("docs/benchmarks.svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
