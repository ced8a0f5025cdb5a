"""Validates user input against a pydantic model, and reports failures as `InputError`."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from langcomm_envs.errors import InputError, make_unknown_name_error


def parse_model[ModelT: BaseModel](
    model: type[ModelT], values: Mapping[str, Any], kind: str
) -> ModelT:
    """Returns `values` as a `model`, or raises `InputError` for the first invalid field.

    `kind` is the noun for one field in the message, such as "setting" or "usar option".
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors()
    location = details[0]["loc"]
    if not location:
        raise InputError(f"Invalid {kind}s: {details[0]['msg'].removeprefix('Value error, ')}.")
    name = str(location[0])
    if name not in model.model_fields:
        raise make_unknown_name_error(kind, location[0], model.model_fields)
    if name not in values:
        raise InputError(f"`{name}` is missing.")
    if location[-1] == "[key]":
        raise InputError(
            f"`{name}` has the key {details[0]['input']!r}, which is not a string. "
            "Is there a comma inside a number?"
        )
    # A number-or-schedule union fails once per member; report the member of the given type.
    field_details = [detail for detail in details if detail["loc"][:1] == location[:1]]
    detail = field_details[-1 if isinstance(values[name], list | tuple) else 0]
    reason = detail["msg"].removeprefix("Value error, ")
    raise InputError(f"Invalid {kind} `{name}`={values[name]!r:.60}: {reason}.")
