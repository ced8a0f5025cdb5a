"""The `rllib` entry point."""

from collections.abc import Sequence

from rllib_langcomm.cli.commands.evaluate import evaluate_run
from rllib_langcomm.cli.commands.example import example_app
from rllib_langcomm.cli.commands.train.command import train_app
from rllib_langcomm.cli.errors import make_app, run_app

app = make_app("Train and evaluate communicating teams, and RLlib's own algorithms.")
app.add_typer(train_app, name="train")
app.add_typer(example_app, name="example")
app.command("evaluate")(evaluate_run)


def main(args: Sequence[str] | None = None) -> None:
    run_app(app, args)
