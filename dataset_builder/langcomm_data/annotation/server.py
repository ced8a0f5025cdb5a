"""Sends the pending annotation requests to a chat model."""

from collections.abc import Callable
from functools import partial

from langcomm_data import defaults
from langcomm_data.annotation.job import AnnotationJob, AnnotationRequest
from langcomm_data.llm.chat import ChatModel
from langcomm_data.llm.player import append_correction
from langcomm_data.llm.replies import InvalidReplyError
from langcomm_data.llm.workers import map_concurrently


def send_requests(
    job: AnnotationJob,
    chat_model: ChatModel,
    concurrency: int = defaults.CONCURRENCY,
    corrections: int = defaults.CORRECTIONS,
    on_situation: Callable[[], None] = lambda: None,
) -> list[str]:
    """Journals each valid reply, and returns a message for each situation that got none."""
    send = partial(_send_request, job, chat_model, corrections)
    problems = map_concurrently(
        send, job.list_pending(), chat_model, concurrency, lambda _: on_situation()
    )
    return [problem for problem in problems if problem]


def count_uncached_requests(job: AnnotationJob, chat_model: ChatModel) -> int:
    """Returns the number of requests that `send_requests` sends if every reply is valid."""
    return sum(
        chat_model.get_cached_reply(request.body["messages"]) is None
        for request in job.list_pending()
    )


def _send_request(
    job: AnnotationJob, chat_model: ChatModel, corrections: int, request: AnnotationRequest
) -> str | None:
    system_message, user_message = request.body["messages"]
    replay_incomplete = job.has_server_reply(request)
    for _ in range(1 + corrections):
        reply = chat_model.get_reply([system_message, user_message], replay_incomplete)
        try:
            job.add_reply(request, reply, from_server=True)
        except InvalidReplyError as error:
            chat_model.count_invalid_reply()
            reason, prompt = str(error), append_correction(user_message["content"], error)
            user_message = {**user_message, "content": prompt}
        else:
            return None
    return f'The reply for "{request.situation}" is invalid. {reason}'
