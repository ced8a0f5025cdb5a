import re

import pytest

from langcomm_envs import InputError


def raises_input_error(*fragments):
    """Expects an `InputError` whose message contains every fragment, in any order."""
    pattern = "".join(f"(?=.*{re.escape(fragment)})" for fragment in fragments)
    return pytest.raises(InputError, match=f"(?s){pattern}")
