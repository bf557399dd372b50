"""A question to PyTorch that `capture` and `record` share. It must import nothing heavy."""

import sys


def is_in_backward() -> bool:
    """Starting or stopping the profiler there crashes, since autograd restores its state after."""
    native = sys.modules.get("torch._C")
    return bool(native and native._current_graph_task_id() != -1)
