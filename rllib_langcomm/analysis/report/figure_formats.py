"""Serializes matplotlib figures as SVG and PDF, without timestamps."""

import io
from base64 import b64encode

from matplotlib.figure import Figure

from rllib_langcomm.analysis.report.plot_style import use_plot_style


def render_svg_uri(figure: Figure) -> str:
    content = _serialize_figure(figure, "svg", Date=None)
    return "data:image/svg+xml;base64," + b64encode(content).decode()


def render_pdf(figure: Figure) -> bytes:
    return _serialize_figure(figure, "pdf", CreationDate=None)


@use_plot_style
def _serialize_figure(figure: Figure, file_format: str, **metadata: None) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, metadata=metadata)
    return buffer.getvalue()
