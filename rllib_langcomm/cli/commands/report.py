"""`langcomm report`."""

from pathlib import Path
from typing import Annotated

import typer

from langcomm_envs.errors import InputError
from rllib_langcomm.cli.errors import print_note
from rllib_langcomm.cli.options import RUN_ARGUMENT, SeedOption, make_analysis_episodes_option
from rllib_langcomm.cli.trials import use_rllib_quietly
from rllib_langcomm.utils.terminal import escape_control_characters


def write_report(
    runs: Annotated[list[Path], RUN_ARGUMENT],
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="The HTML file to write or replace.")
    ],
    figure_directory: Annotated[
        Path | None,
        typer.Option("--figures", metavar="DIR", help="Also save each figure to DIR as PDF."),
    ] = None,
    episodes: Annotated[int | None, make_analysis_episodes_option("1,000")] = None,
    seed: SeedOption = 0,
) -> None:
    """Compare runs and their messages in one self-contained HTML file."""
    from langcomm_data.storage.files import prepare_output, write_atomically
    from rllib_langcomm.analysis.report.sources import find_sources

    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be an .html file, got {output_path}.")
    sources = find_sources(runs)
    prepare_output(output_path, force=True)
    if figure_directory:
        prepare_output(figure_directory / "figure.pdf", force=True)
    with use_rllib_quietly():
        from rllib_langcomm.analysis.report.builder import build_report
        from rllib_langcomm.analysis.report.figure_formats import render_pdf
        from rllib_langcomm.analysis.report.rendering import render_html

        report = build_report(sources, episodes, seed, print_note)
        write_atomically(output_path, render_html(report).encode(errors="backslashreplace"))
        if figure_directory:
            for name, figure in report.get_figures_by_name().items():
                write_atomically(figure_directory / f"{name}.pdf", render_pdf(figure))
    for reason in report.skipped:
        print_note(f"Skipped: {reason}")
    suffix = f", and its figures in {figure_directory}" if figure_directory else ""
    print(escape_control_characters(f"Wrote {output_path}{suffix}."))
