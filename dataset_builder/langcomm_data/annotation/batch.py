"""Request and response files in the JSONL format of OpenAI's Batch API."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from langcomm_data.annotation.job import AnnotationJob, AnnotationRequest
from langcomm_data.llm.completions import CompletionResponse
from langcomm_data.llm.replies import InvalidReplyError
from langcomm_data.storage.files import prepare_output, write_atomically
from langcomm_envs.errors import InputError

_URL = "/v1/chat/completions"


class _Response(BaseModel):
    status_code: int = 200
    body: Any = None


class _ResponseLine(BaseModel):
    custom_id: str
    response: _Response | None = None
    error: Any = None


def write_request_file(job: AnnotationJob, path: Path) -> int:
    """Writes the requests that have no valid reply, and returns their count.

    Only an earlier request file is overwritten.
    """
    prepare_output(path, force=True)
    if path.exists() and not all(_URL.encode() in line for line in _read_lines(path)):
        raise InputError(f"{path} already exists, and is not a request file.")
    lines = [
        {"custom_id": request.custom_id, "method": "POST", "url": _URL, "body": request.body}
        for request in job.list_pending()
    ]
    write_atomically(path, "".join(json.dumps(line) + "\n" for line in lines).encode())
    return len(lines)


def read_response_files(job: AnnotationJob, paths: Sequence[Path]) -> list[str]:
    """Journals each file's first valid reply to a request, which replaces any earlier one.

    Returns:
        A message for each malformed, unknown or repeated line, and for each request that still has
        no valid reply.
    """
    problems: list[str] = []
    failures: dict[str, str] = {}
    for path in paths:
        problems += _read_response_file(job, path, failures)
    pending = sorted(job.list_pending(), key=lambda request: request.custom_id not in failures)
    return problems + [
        failures.get(request.custom_id)
        or f'No response for "{request.situation}" (`custom_id` {request.custom_id}).'
        for request in pending
    ]


def _read_response_file(job: AnnotationJob, path: Path, failures: dict[str, str]) -> list[str]:
    """Returns the faults of the file, and adds those of single requests to `failures`."""
    requests = {request.custom_id: request for request in job.requests}
    accepted_line_numbers: dict[str, int] = {}
    problems = []
    for line_number, text in enumerate(_read_lines(path), 1):
        if not text.strip():
            continue
        location = f"{path}, line {line_number}"
        try:
            line = _ResponseLine.model_validate(json.loads(text))
        except ValueError:
            problems.append(f"{location}: expected a JSON object with `custom_id` and `response`.")
            continue
        if (request := requests.get(line.custom_id)) is None:
            problems.append(
                f"{location}: no request has the `custom_id` {line.custom_id!r:.70}. "
                "Pass the options with which the request file was written."
            )
            continue
        location += f', for "{request.situation}"'
        if first_line_number := accepted_line_numbers.get(line.custom_id):
            problems.append(f"{location}: repeats line {first_line_number}, which was kept.")
        elif reason := _add_line(job, request, line):
            failures[line.custom_id] = f"{location}: {reason}"
        else:
            accepted_line_numbers[line.custom_id] = line_number
    return problems


def _read_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _add_line(job: AnnotationJob, request: AnnotationRequest, line: _ResponseLine) -> str | None:
    """Journals the line's reply, or returns the reason for which it is unusable."""
    if line.error:
        return f"the request failed: {_format_error(line.error)}."
    if line.response is None:
        return "it has no `response`."
    if (status_code := line.response.status_code) != 200:
        return f"the request failed with status {status_code}: {_format_error(line.response.body)}."
    try:
        job.add_reply(request, CompletionResponse.model_validate(line.response.body).to_reply())
    except ValidationError:
        return "`response.body` is not a chat completion."
    except InvalidReplyError as error:
        return f"the reply is invalid. {error}"
    return None


def _format_error(error: Any) -> str:
    for name in ("error", "message"):
        error = error.get(name, error) if isinstance(error, dict) else error
    return " ".join(str(error).split())[:200].rstrip(".")
