"""Imports torch and RLlib, which dominates the run time of a short command."""

import gc
from importlib import import_module


def import_rllib() -> None:
    # Nearly all objects that these imports create are long-lived, so exclude them from GC.
    gc.disable()
    import_module("rllib_langcomm.methods")
    gc.freeze()
    gc.enable()
    # More threads do not speed up validation or evaluation, and they busy-wait for minutes when
    # the CPUs are oversubscribed.
    import_module("torch").set_num_threads(1)
    import_module("threadpoolctl").threadpool_limits(1)
