"""Runs tasks that call a chat model in a thread pool."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed

from langcomm_data.llm.chat import ChatModel


def map_concurrently[ItemT, ResultT](
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    chat_model: ChatModel,
    concurrency: int,
    on_result: Callable[[ResultT], object],
) -> list[ResultT]:
    """Returns the results in the order of `items`. An error waits for the requests in flight."""
    # Even a single task runs in a worker thread, so that KeyboardInterrupt cannot be raised
    # between receiving a reply and caching it.
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            futures = [pool.submit(function, item) for item in items]
            for future in as_completed(futures):
                on_result(future.result())
        except BaseException:
            chat_model.stop_requests()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]
