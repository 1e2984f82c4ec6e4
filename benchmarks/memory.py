"""The private memory of a process and its descendants, from Linux's /proc."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

# Looking takes CPU time from a side that uses all cores, and much of it where there are many threads.
SHARE_OF_A_CORE = 0.02
SECONDS_BETWEEN_LOOKS = 0.01
LOOKS_BETWEEN_FAMILY_UPDATES = 10


def peak_megabytes(process: subprocess.Popen[bytes], stopped: Path) -> float | None:
    """Watch until the process ends or `stopped` appears. None where there is no /proc."""
    peak = looks = 0
    while process.poll() is None:
        began = time.thread_time()
        if looks % LOOKS_BETWEEN_FAMILY_UPDATES == 0:
            family = _family(process.pid)
        held = sum(map(_private_bytes, family))
        if stopped.exists():
            break
        peak, looks = max(peak, held), looks + 1
        time.sleep(max(SECONDS_BETWEEN_LOOKS, (time.thread_time() - began) / SHARE_OF_A_CORE))
    return peak / 1e6 or None


def _family(pid: int) -> list[int]:
    family = [pid]
    with contextlib.suppress(OSError):  # Threads and processes end while we look.
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                family += _family(int(child))
    return family


def _private_bytes(pid: int) -> int:
    try:
        found = re.search(rb"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0
