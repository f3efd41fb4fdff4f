"""Running a whole process, and measuring it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FEDIDS = Path(sys.executable).with_name("fedids")


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def measure(*arguments: object) -> Usage:
    """A child's peak memory starts from its parent's, so keep the caller small."""
    command = list(map(str, arguments))
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
