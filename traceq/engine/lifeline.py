"""Guards a native engine, so that it ends when traceq is gone, even if traceq was killed.

python -m traceq.engine.lifeline PARENT_PID COMMAND...
"""

import subprocess
import sys

from traceq.base.processes import exit_with


def guard(parent: int, command: list[str]) -> int:
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 1
    exit_with(parent, first=child.kill)
    status = child.wait()
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), sys.argv[2:]))
