import os
import signal
import traceback
import warnings

import torch


def cached(module, weights, device="cpu", **options):
    return module.from_pretrained(weights, capacity=128, device=device, **options)


def in_child(check):
    """Runs `check` in a forked child, and fails if it raises, crashes or hangs."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            torch.set_num_threads(1)  # OpenMP does not survive a fork.
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
