"""An experiment's plots."""

import io
from base64 import b64encode
from functools import cache

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.experiments.analysis import Analysis

COLOURS = ["#4c84d6", "#e59a3c", "#3fa66a", "#c45b9b", "#8a76d1", "#7d8795"]
_CHINESE = (
    "Noto Sans CJK",
    "PingFang",
    "Microsoft YaHei",
    "Source Han Sans",
    "SimHei",
    "WenQuanYi",
)


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """So that it displays without pyplot."""
        self.savefig(picture := io.BytesIO(), format="png", dpi=96)
        return picture.getvalue()


@cache
def _fonts() -> list[str]:
    names = sorted(font_manager.get_font_names())
    return ["DejaVu Sans", *[name for name in names if name.startswith(_CHINESE)][:1]]


def as_image(figure: Figure) -> str:
    data = b64encode(_Figure._repr_png_(figure)).decode()  # type: ignore[arg-type]
    return (
        f'<img src="data:image/png;base64,{data}" alt="Plots" class="plot" style="max-width:100%">'
    )


def experiment_figure(analysis: Analysis) -> Figure:
    looks = {
        "font.family": _fonts(),
        "font.size": 9,
        "text.parse_math": False,
        "axes.titlesize": 10,
    }
    looks |= {"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"}
    metrics = list(dict.fromkeys(analysis.comparisons.metric))
    with mpl.rc_context(looks):  # type: ignore[arg-type]
        strip = 0.55 + 0.22 * (len(analysis.variants) - 1)
        figure = _Figure(figsize=(9, 2.7 + strip * ((len(metrics) + 1) // 2)), layout="constrained")
        rows = (len(metrics) + 1) // 2
        grid = figure.add_gridspec(rows + 1, 2, height_ratios=[*[strip - 0.45] * rows, 2.2])
        for n, metric in enumerate(metrics):
            _difference(figure.add_subplot(grid[n // 2, n % 2]), analysis, metric)
        if analysis.trials:
            _tokens(figure.add_subplot(grid[rows, 0]), analysis)
            _quality(figure.add_subplot(grid[rows, 1]), analysis)
    return figure


def _colour(analysis: Analysis, variant: str) -> str:
    return COLOURS[analysis.variants.index(variant) % len(COLOURS)]


def _difference(axes: Axes, analysis: Analysis, metric: str) -> None:
    tests = analysis.comparisons[analysis.comparisons.metric == metric].to_dict("records")
    scale = 100 if analysis.is_rate(metric) else 1
    for y, test in enumerate(tests):
        colour = _colour(analysis, test["variant"])
        axes.plot([test["low"] * scale, test["high"] * scale], [y, y], color=colour, linewidth=2)
        axes.plot(test["difference"] * scale, y, "o", color=colour)
    axes.axvline(0, color="#7d8795", linewidth=1, linestyle="--")
    axes.set_yticks(range(len(tests)), [test["variant"] for test in tests])
    axes.set_ylim(len(tests) - 0.5, -0.5)
    axes.set_title(
        f"{metric}{' (points)' * (scale > 1)}: difference from {analysis.baseline!r}, 95%"
    )


def _tokens(axes: Axes, analysis: Analysis) -> None:
    usage, runs = analysis.usage, analysis.results.variant.value_counts()
    nodes, height = list(dict.fromkeys(usage.node)), 0.8 / len(analysis.variants)
    for n, variant in enumerate(each for each in analysis.variants if each in runs):
        own = usage[usage.variant == variant].set_index("node").reindex(nodes)
        read, written = (
            own[side].astype(float) / runs[variant] for side in ("input_tokens", "output_tokens")
        )
        y, colour = np.arange(len(nodes)) - 0.4 + (n + 0.5) * height, _colour(analysis, variant)
        axes.barh(y, read, height, color=colour, label=variant)
        axes.barh(y, written, height, left=read, color=colour, alpha=0.45)
    axes.set_yticks(range(len(nodes)), nodes)
    axes.invert_yaxis()
    axes.set_title("Tokens per run: in (solid) and out (faint)")


def _quality(axes: Axes, analysis: Analysis) -> None:
    metric, summary = next(iter(analysis.scores), "completed"), analysis.summary
    cost = "cost" if summary.cost.notna().all() else "tokens"
    for row in summary.to_dict("records"):
        if pd.notna(row.get(cost)) and pd.notna(row.get(metric)):
            x, colour = row[cost], _colour(analysis, row["variant"])
            ends = [row.get(f"{metric}_{end}", np.nan) for end in ("low", "high")]
            axes.plot([x, x], ends, color=colour)
            axes.plot(x, row[metric], "o", color=colour, label=row["variant"])
    if axes.lines:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.margins(x=0.3)
    axes.set(title="Quality against cost", xlabel=f"{cost} per run", ylabel=metric)


def service_figure(figures: pd.DataFrame, nodes: pd.DataFrame) -> Figure:
    with mpl.rc_context({"font.family": _fonts(), "font.size": 9, "text.parse_math": False}):
        figure = _Figure(figsize=(9, 4.5), layout="constrained")
        *timelines, bars = figure.subplots(2, 2).flat
        for axes, name in zip(
            timelines, ("success_rate", "p95_seconds", "tokens_per_task"), strict=True
        ):
            axes.plot(range(1 - len(figures), 1), figures[name], ".-", color=COLOURS[0])
            axes.set(title=name.replace("_", " "), xlabel="minutes from now")
            axes.set_xlim(-len(figures), 1)
        bars.barh(list(nodes.pipeline + " · " + nodes.node), nodes.seconds, color=COLOURS[0])
        bars.set_title("mean seconds per node")
    return figure
