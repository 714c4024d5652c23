"""The plots of an experiment and of the service."""

import io
import math
from contextlib import AbstractContextManager, suppress
from functools import cache
from unicodedata import category, east_asian_width

import matplotlib as mpl
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from workbench.experiments.results.analysis import Analysis
from workbench.experiments.results.verdict import amount
from workbench.history.plain import short
from workbench.views.markup import image

COLOURS = ["#4c84d6", "#e59a3c", "#3fa66a", "#c45b9b", "#8a76d1", "#7d8795"]
COLOURS += ["#d1493f", "#35b0c4", "#8c613c", "#b3b82e", "#27437a", "#f0a3b5"]
WIDTH, LINE = 9, 0.17  # inches: of a figure, and of a line of text
LABEL, TITLE = 18, 40  # the widths, in Latin letters, at which these are wrapped
MOST_LINES = 3
# In order of preference. Every regional Noto font has all of the Chinese characters.
_CJK_FONTS = ["Noto Sans CJK SC", "Noto Sans SC", "Noto Sans CJK", "PingFang", "Hiragino Sans GB"]
_CJK_FONTS += ["Microsoft YaHei", "Source Han Sans", "SimHei", "WenQuanYi", "Arial Unicode"]


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """So that it displays without pyplot."""
        return _png(self)


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=96)
    return picture.getvalue()


def as_image(figure: Figure) -> Markup:
    return image(_png(figure), "image/png", "Plots", "plot")


@cache
def _fonts() -> list[str]:
    if not _cjk_fonts():
        _add_new_fonts()
    return ["DejaVu Sans", *_cjk_fonts()[:1]]


def _cjk_fonts() -> list[str]:
    installed = sorted(font_manager.get_font_names())
    return [name for family in _CJK_FONTS for name in installed if name.startswith(family)]


def _add_new_fonts() -> None:
    """matplotlib lists the fonts once, in a cache, and misses those that are installed later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for file in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, ValueError):  # such as a font of coloured bitmaps
            font_manager.fontManager.addfont(file)


def _style() -> AbstractContextManager[None]:
    return mpl.rc_context(
        {
            "font.family": _fonts(),
            "font.size": 9,
            "text.parse_math": False,
            "axes.titlesize": 10,
            "axes.titlelocation": "left",
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )


def _wrapped(name: str, width: int = LABEL) -> str:
    """A name on a few short lines. A very long one loses its middle, since ends tell apart."""
    lines, used = [""], 0
    for letter in " ".join(name.encode(errors="backslashreplace").decode().split()):
        size = 2 if east_asian_width(letter) in "WF" else 1
        at_a_break = used > width * 0.6 and lines[-1][-1] in " _-/"
        is_full = used + size > width or (at_a_break and len(name) > width)
        # A line does not start with a comma or a closing bracket: one may overhang.
        overhangs = category(letter) in ("Po", "Pe", "Pf") and used <= width
        if is_full and not overhangs:
            lines.append("")
            used = 0
        lines[-1] += letter
        used += size
    if len(lines) > MOST_LINES:
        lines = [lines[0], f"…{lines[-2]}", lines[-1]]
    return "\n".join(line.strip() for line in lines)


def _height(labels: list[str]) -> float:
    """In inches, of the tallest."""
    return LINE * max((label.count("\n") + 1 for label in labels), default=1)


def experiment_figure(analysis: Analysis) -> Figure:
    metrics = list(dict.fromkeys(analysis.comparisons.metric))
    challengers = [_wrapped(name) for name in analysis.variants[1:]]
    nodes = [_wrapped(name) for name in dict.fromkeys(analysis.usage.node)]
    legend = [_wrapped(name, TITLE - 6) for name in analysis.variants]

    strip = 0.45 + _height([_wrapped(metric, TITLE) for metric in metrics])
    strip += (_height(challengers) + 0.06) * len(challengers)
    differences = 0.3 + strip * math.ceil(len(metrics) / 2) if metrics else 0
    per_node = max(_height(nodes), 0.08 * len(legend)) + 0.06
    costs = max(2.5, 0.8 + per_node * len(nodes))
    costs += 0.1 + (_height(legend) + 0.05) * math.ceil(len(legend) / 3)

    with _style():
        figure = _Figure(figsize=(WIDTH, differences + costs), layout="constrained")
        heights = [differences, costs] if metrics else [costs]
        grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
        if metrics:
            _differences(figure.add_subfigure(grid[0]), analysis, metrics)
        if analysis.trials:
            lower = figure.add_subfigure(grid[-1])
            _tokens(lower.add_subplot(1, 2, 1), analysis)
            _quality(lower.add_subplot(1, 2, 2), analysis)
            dots = [
                Line2D([], [], marker="o", linestyle="", color=_colour(analysis, variant))
                for variant in analysis.variants
            ]
            lower.legend(dots, legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _colour(analysis: Analysis, variant: str) -> str:
    return COLOURS[analysis.variants.index(variant) % len(COLOURS)]


def _differences(part: SubFigure, analysis: Analysis, metrics: list[str]) -> None:
    baseline = _wrapped(short(analysis.baseline, TITLE), 2 * TITLE)
    valid = ", widened for stopping early" if analysis.stopped_early else ""
    title = f"Difference from '{baseline}', with 95% intervals{valid}"
    part.suptitle(title, x=0.01, horizontalalignment="left", fontsize=10)
    every = [*analysis.tests, *analysis.preference_tests]
    for position, metric in enumerate(metrics, start=1):
        axes = part.add_subplot(math.ceil(len(metrics) / 2), 2, position)
        tests = [test for test in every if test.metric == metric]
        is_share = analysis.is_rate(metric) or metric not in (*analysis.scores, "tokens")
        scale, unit = (100, " (points)") if is_share else (1, "")
        for y, test in enumerate(tests):
            colour = _colour(analysis, test.variant)
            axes.plot([test.low * scale, test.high * scale], [y, y], color=colour, linewidth=2)
            axes.plot(test.difference * scale, y, "o", color=colour)
            if pd.isna(test.difference):
                axes.text(0.02, y, "unknown", va="center", transform=axes.get_yaxis_transform())
        axes.axvline(0, color="#7d8795", linewidth=1, linestyle="--")
        axes.set_yticks(range(len(tests)), [_wrapped(test.variant) for test in tests])
        axes.set_ylim(len(tests) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=6)
        axes.set_title(_wrapped(_title(analysis, metric), TITLE) + unit)
        if all(pd.isna(test.difference) for test in tests):
            axes.set(xlim=(1, 2), xticks=[])


def _title(analysis: Analysis, metric: str) -> str:
    return metric.replace("_", " ") if metric in analysis.judged else metric


def _tokens(axes: Axes, analysis: Analysis) -> None:
    usage, runs = analysis.usage, analysis.results.variant.value_counts()
    nodes, height = list(dict.fromkeys(usage.node)), 0.8 / len(analysis.variants)
    for position, variant in enumerate(analysis.variants):
        if variant not in runs:
            continue
        own = usage[usage.variant == variant].set_index("node").reindex(nodes)
        read = own.input_tokens.astype(float) / runs[variant]
        written = own.output_tokens.astype(float) / runs[variant]
        y = np.arange(len(nodes)) - 0.4 + (position + 0.5) * height
        colour = _colour(analysis, variant)
        axes.barh(y, read, height, color=colour)
        axes.barh(y, written, height, left=read, color=colour, alpha=0.45)
    axes.set_yticks(range(len(nodes)), [_wrapped(node) for node in nodes])
    axes.invert_yaxis()
    axes.set_title("Tokens per run: in (solid) and out (faint)")
    if unknown := analysis.results.variant[analysis.results.tokens.isna()].nunique():
        axes.set_xlabel(f"unknown for {unknown} of {len(analysis.variants)} variants")
    if not nodes:
        axes.set_xticks([])


def _quality(axes: Axes, analysis: Analysis) -> None:
    metric, summary = next(iter(analysis.scores), "completed"), analysis.summary
    cost = "cost" if summary.cost.notna().all() else "tokens"
    runs, per = (1_000, "1,000 runs") if cost == "cost" else (1, "run")
    for row in summary.to_dict("records"):
        if pd.notna(row.get(cost)) and pd.notna(row.get(metric)):
            x, colour = row[cost] * runs, _colour(analysis, row["variant"])
            ends = [row.get(f"{metric}_{end}", np.nan) for end in ("low", "high")]
            axes.plot([x, x], ends, color=colour)
            axes.plot(x, row[metric], "o", color=colour)
    axes.margins(x=0.3)
    axes.locator_params(axis="x", nbins=6)
    if metric == "completed" or analysis.is_rate(metric):
        axes.yaxis.set_major_formatter("{x:.0%}")
    axes.xaxis.set_major_formatter(lambda x, _: amount(x))
    quality = _wrapped(_title(analysis, metric), 24)
    axes.set(title="Quality against cost", xlabel=f"{cost} per {per}", ylabel=quality)
    if not axes.lines:
        axes.set(xticks=[], yticks=[], xlabel="unknown")


def service_figure(figures: pd.DataFrame, nodes: pd.DataFrame) -> Figure:
    with _style():
        figure = _Figure(figsize=(WIDTH, 4.5), layout="constrained")
        *timelines, bars = figure.subplots(2, 2).flat
        for axes, name in zip(
            timelines, ("success_rate", "p95_seconds", "tokens_per_task"), strict=True
        ):
            axes.plot(range(1 - len(figures), 1), figures[name], ".-", color=COLOURS[0])
            axes.set(title=name.replace("_", " "), xlabel="minutes from now")
            axes.set_xlim(-len(figures), 1)
        names = [_wrapped(name, TITLE) for name in nodes.pipeline + " · " + nodes.node]
        bars.barh(range(len(names)), nodes.seconds, tick_label=names, color=COLOURS[0])
        bars.set_title("mean seconds per node")
    return figure
