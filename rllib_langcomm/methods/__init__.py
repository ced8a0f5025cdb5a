"""The registry of methods. Each is a short declaration of parts and defaults."""

import pkgutil

from langcomm_envs.errors import InputError, make_unknown_name_error
from rllib_langcomm.algorithm import TeamAlgorithm
from rllib_langcomm.methods.baselines import (
    VQVIB,
    AEComm,
    IC3Net,
    InfoPG,
    LangGround,
    NoComm,
    Proto,
    SocialInfluence,
)
from rllib_langcomm.methods.glc import GLC
from rllib_langcomm.methods.lg_tom import LGToM
from rllib_langcomm.utils.user_scripts import (
    SCRIPT_MODULE,
    find_script_class,
    make_script_required_error,
)

METHODS: dict[str, type[TeamAlgorithm]] = {
    method.__name__: method
    for method in (
        GLC,
        LGToM,
        NoComm,
        IC3Net,
        AEComm,
        VQVIB,
        LangGround,
        Proto,
        SocialInfluence,
        InfoPG,
    )
}


def find_method(name: str) -> type[TeamAlgorithm]:
    """Returns the registered method `name`, or imports a user's method given as `module:Class`."""
    if name in METHODS:
        return METHODS[name]
    if ":" not in name:
        raise make_unknown_name_error("method", name, METHODS)
    module, _, class_name = name.partition(":")
    if module == SCRIPT_MODULE:
        if (method := find_script_class(class_name)) is None:
            raise make_script_required_error("method", class_name)
        return method
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the method {name!r}: {error}.") from error
