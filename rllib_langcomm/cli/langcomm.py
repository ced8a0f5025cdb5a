"""The `langcomm` entry point."""

from collections.abc import Sequence

from rllib_langcomm.cli.commands.analyze import analyze_run
from rllib_langcomm.cli.commands.dataset_annotate import annotate_dataset
from rllib_langcomm.cli.commands.dataset_collect import collect_dataset
from rllib_langcomm.cli.commands.dataset_embed import embed_dataset
from rllib_langcomm.cli.commands.dataset_import import import_dataset
from rllib_langcomm.cli.commands.dataset_info import print_dataset_info
from rllib_langcomm.cli.commands.export import export_run
from rllib_langcomm.cli.commands.play import play_run
from rllib_langcomm.cli.commands.report import write_report
from rllib_langcomm.cli.errors import make_app, run_app

dataset_app = make_app("Build, import and inspect datasets.")
dataset_app.command("collect")(collect_dataset)
dataset_app.command("annotate")(annotate_dataset)
dataset_app.command("import")(import_dataset)
dataset_app.command("embed")(embed_dataset)
dataset_app.command("info")(print_dataset_info)

app = make_app("Build language datasets, and analyze, run and export trained teams.")
app.add_typer(dataset_app, name="dataset")
app.command("analyze")(analyze_run)
app.command("report")(write_report)
app.command("play")(play_run)
app.command("export")(export_run)


def main(args: Sequence[str] | None = None) -> None:
    run_app(app, args)
