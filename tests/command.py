"""Running the installed `fedids` command as a user does."""

import subprocess
import sys
from pathlib import Path

FEDIDS = str(Path(sys.executable).with_name("fedids"))


def fedids(*arguments, expect=0, **options):
    done = subprocess.run([FEDIDS, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def refusal(*arguments, **options):
    """The one line with which the command refuses these arguments."""
    lines = fedids(*arguments, expect=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]
