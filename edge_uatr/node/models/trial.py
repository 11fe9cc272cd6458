"""Trying a candidate model in a process of its own, where it can crash, hang or eat memory and harm nothing."""

import resource
import subprocess
import sys
import time

from edge_uatr.common.errors import UatrError
from edge_uatr.core.frontend import front_end
from edge_uatr.model import known_answer, modelfile

MOST_LOAD = 0.5
"""A model is refused if a window takes more than this share of the time from one window to the next."""
CPU_LIMIT_S = 15
"""The trial's process is killed once it has used this much processor time."""
TIMEOUT_S = 60
"""The trial's process is killed after this long, in case it hangs without using the processor."""
MEMORY_LIMIT_BYTES = 2 << 30
REFUSED_EXIT_CODE = 3
"""The trial's process exits with this code when it refuses the model, and prints the reason."""


def try_model(content: bytes, origin: str, overlap: float) -> modelfile.Model:
    """Return the model if it loads, passes its own test and is fast enough.

    Otherwise raise `UatrError`. `content` is the model's file, and `origin` names the model in errors.
    """
    command = [sys.executable, "-P", "-m", __name__, origin, str(overlap)]
    try:
        trial = subprocess.run(command, input=content, capture_output=True, timeout=TIMEOUT_S, start_new_session=True)
    except (subprocess.TimeoutExpired, OSError) as error:
        raise UatrError(f"cannot use the model {origin}: its trial did not finish.") from error
    if trial.returncode == REFUSED_EXIT_CODE:
        raise UatrError(trial.stdout.decode(errors="replace").strip())
    if trial.returncode:
        raise UatrError(f"cannot use the model {origin}: its trial crashed, or ran out of time or memory.")
    return modelfile.parse(content, origin)


def _trial(origin: str, overlap: float) -> None:
    """Load the model from standard input and time one window. This runs in the trial's own process."""
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_S, CPU_LIMIT_S))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    model = modelfile.parse(sys.stdin.buffer.read(), origin)
    settings = model.manifest.front_end
    signal = known_answer.signals(settings)[0]
    started_s = time.process_time()
    model.predict(front_end(settings)(signal))
    took_s, hop_s = time.process_time() - started_s, settings.window_s * (1 - overlap)
    if took_s > MOST_LOAD * hop_s:
        raise UatrError(
            f"cannot use the model {origin}: it is too slow, at {took_s:.2f} s for a window every {hop_s:.2f} s."
        )


if __name__ == "__main__":
    try:
        _trial(sys.argv[1], float(sys.argv[2]))
    except UatrError as refusal:
        print(refusal)
        sys.exit(REFUSED_EXIT_CODE)
