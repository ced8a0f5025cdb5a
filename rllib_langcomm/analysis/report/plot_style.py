"""The matplotlib style, colors and labels that all of the report's figures use."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from rllib_langcomm.utils.terminal import escape_control_characters

_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "grid.color": "#eceff3",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    # A dollar sign in a sentence must not start mathtext.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "langcomm",
    # Publishers reject the default, Type 3 fonts.
    "pdf.fonttype": 42,
}
use_plot_style = rc_context(_RC_PARAMS)
"""Decorates a function that creates or saves a figure."""

FIGURE_WIDTH_INCHES = 11
GRAY = "#c3c9d2"

TASK_METRIC_TITLES = {
    "episode_len_mean": "Episode length",
    "success_rate": "Success rate",
    "episode_return_mean": "Team return",
}


@dataclass(frozen=True)
class CaptionedFigure:
    name: str
    """The suffix of the PDF file's name."""
    title: str
    caption: str
    figure: Figure


def get_series_color(index: int) -> Any:
    """Returns tab20's ten dark colors for indices 0 to 9, and its light ones for 10 to 19."""
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def format_label(text: str, line_length: int = 60, max_lines: int = 2) -> str:
    """Escapes, wraps and truncates text from a user or a language model, for use in a figure."""
    escaped = escape_control_characters(text)
    # A legend omits a label that starts with an underscore.
    return fill(escaped, line_length, max_lines=max_lines, placeholder=" …").lstrip("_")
