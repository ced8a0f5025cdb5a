"""Renders the HTML template. Every value is escaped, and the page loads no external resource."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from rllib_langcomm.analysis.comparisons import DIFFERENCES_TITLE, tabulate_comparisons
from rllib_langcomm.analysis.controls import tabulate_with_controls
from rllib_langcomm.analysis.definitions import get_definition
from rllib_langcomm.analysis.findings import state_findings
from rllib_langcomm.analysis.formatting import format_metric, format_settings
from rllib_langcomm.analysis.report.builder import Report
from rllib_langcomm.analysis.report.figure_formats import render_svg_uri
from rllib_langcomm.analysis.report.plot_style import TASK_METRIC_TITLES


def _get_column_titles(ranking_metric: str) -> dict[str, str]:
    """Returns the method table's column titles by metric name."""
    short_title = TASK_METRIC_TITLES[ranking_metric].split()[-1].title()
    return TASK_METRIC_TITLES | {
        f"muted_{ranking_metric}": f"{short_title} if muted",
        "bits_per_step": "Bits per step",
        "facts_precision": "True translations",
        "translation_accuracy": "Shown as a true sentence",
        "translation_accuracy_constant": "Constant message",
        "false_statement_rate": "False statements",
    }


def render_html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "render_svg_uri": render_svg_uri,
        "format_settings": format_settings,
        "format_metric": format_metric,
    }
    return environment.get_template("page.html").render(
        report=report,
        differences_title=DIFFERENCES_TITLE,
        tabulate_comparisons=tabulate_comparisons,
        get_column_titles=_get_column_titles,
        tabulate_with_controls=tabulate_with_controls,
        get_definition=get_definition,
        state_findings=state_findings,
    )
