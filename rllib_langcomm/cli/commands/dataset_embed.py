"""`langcomm dataset embed`."""

from rllib_langcomm.cli.dataset_options import DatasetArgument, DatasetOutputOptions
from rllib_langcomm.cli.llm_options import EmbedderOptions, ServerOptions
from rllib_langcomm.cli.options import expand_option_groups


@expand_option_groups
def embed_dataset(
    source: DatasetArgument,
    output: DatasetOutputOptions,
    embedding: EmbedderOptions,
    server: ServerOptions,
) -> None:
    """Recompute a dataset's embeddings, with no chat request."""
    from langcomm_data.assemble import embed_frame
    from langcomm_data.dataset import load_dataset

    dataset = load_dataset(source)
    with output.lock_output() as response_cache:
        embedder = embedding.make_embedder(server, response_cache)
        output.save_dataset(embed_frame(dataset.info, dataset.frame, embedder))
