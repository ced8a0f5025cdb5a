"""`rllib example list`, `get` and `run`."""

from typing import Annotated

import typer

from rllib_langcomm.cli.commands.train.command import train_from_file
from rllib_langcomm.cli.commands.train.flags import TrainFlags
from rllib_langcomm.cli.errors import make_app
from rllib_langcomm.cli.options import expand_option_groups
from rllib_langcomm.tune.examples import describe_example, find_example, list_examples

example_app = make_app("List, show and run the installed tuned examples.")

ExampleArgument = Annotated[str, typer.Argument(metavar="NAME", help="From `rllib example list`.")]


@example_app.command("list")
def print_example_list() -> None:
    """List the examples."""
    examples = list_examples()
    column_width = max(map(len, examples))
    for name, path in examples.items():
        print(f"{name:{column_width}}  {describe_example(path)}".rstrip())


@example_app.command("get")
def print_example(name: ExampleArgument) -> None:
    """Print an example's experiment file."""
    print(find_example(name).read_text(encoding="utf-8"), end="")


@example_app.command("run")
@expand_option_groups
def run_example(name: ExampleArgument, flags: TrainFlags) -> None:
    """Run an example, with the flags of `train file`."""
    train_from_file(find_example(name), flags)
