"""The README's chart."""

import math
import statistics
from collections import defaultdict

import matplotlib
from matplotlib.figure import Figure

# Both have enough contrast on white and on near-black, and the background is left clear.
INK, ACCENT = "#7a828c", "#2f81f7"
STYLE = {
    "font.size": 11,
    "svg.hashsalt": "opsmith",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


@matplotlib.rc_context(STYLE)
def draw(rows, path):
    """For each operator among `compare`'s rows, a dot per case and a mark at the geometric mean."""
    ratios = defaultdict(list)
    for row in rows:
        ratios[row.name].append(row.ratio)
    means = {name: statistics.geometric_mean(each) for name, each in ratios.items()}
    names = sorted(means, key=means.get)
    figure = Figure(figsize=(7.5, 0.9 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color=INK, linewidth=1)
    for y, name in enumerate(names):
        axes.plot(ratios[name], [y] * len(ratios[name]), "o", color=ACCENT, alpha=0.45, mew=0)
        axes.plot(means[name], y, "|", color=ACCENT, markersize=15, mew=3)
    axes.set_xscale("log", base=2)
    powers = [math.log2(row.ratio) for row in rows]
    ticks = [2**n for n in range(math.floor(min(*powers, 0)), math.ceil(max(*powers, 1)) + 1)]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(-0.6, len(names) - 0.4)
    axes.set_xlabel("Speed relative to the fastest peer: each case, and the geometric mean")
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(names)), [f"{means[name]:.1f}x" for name in names], weight="bold")
    axes.grid(axis="x", color=INK, alpha=0.2)
    for each in (axes, right):
        each.tick_params(length=0)
        each.spines[:].set_visible(False)
    figure.savefig(path, transparent=True, metadata={"Date": None})
