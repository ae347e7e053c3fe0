"""Speed-ups by model and batch, as bars."""

from collections.abc import Mapping
from pathlib import Path

from pengdnn.targets import cpu_name, host_target

_SHADES = ("#a6cbe8", "#4f97cf", "#17507f")
_TALLEST = 5.0


def draw(panels: Mapping[str, Mapping[tuple[str, int], float]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    figure.suptitle(f"Speed-up on one thread: {cpu_name()}, {host_target().name}")
    for axes, (title, ratios) in zip(figure.subplots(len(panels)), panels.items(), strict=True):
        names, batches = (list(dict.fromkeys(each)) for each in zip(*ratios, strict=True))
        for i, (batch, shade) in enumerate(zip(batches, _SHADES, strict=True)):
            heights = [ratios[name, batch] for name in names]
            places = [place + (i - 1) * 0.28 for place in range(len(names))]
            shown = [min(height, _TALLEST) for height in heights]
            bars = axes.bar(places, shown, 0.28, color=shade, label=f"batch {batch}")
            axes.bar_label(bars, [f"{height:.1f}" for height in heights], fontsize=7)
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set_xticks(range(len(names)), names)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_ylim(0, _TALLEST * 1.1)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=len(batches), frameon=False, loc="upper left")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pengdnn"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
