"""`langcomm dataset info`."""

import json

from rllib_langcomm.cli.dataset_options import DatasetArgument
from rllib_langcomm.cli.options import JsonOption
from rllib_langcomm.utils.terminal import escape_control_characters


def print_dataset_info(source: DatasetArgument, as_json: JsonOption = False) -> None:
    """Show a dataset's source, size, coverage, metrics and sample sentences."""
    from langcomm_data.dataset import load_dataset
    from langcomm_data.storage.summary import format_summary, summarize_dataset

    dataset = load_dataset(source)
    if as_json:
        print(json.dumps(summarize_dataset(dataset), indent=2))
    else:
        print(escape_control_characters(format_summary(dataset)))
