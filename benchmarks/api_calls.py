"""Time each call of the API in one process, as rows of commands.py's table. The memory is the peak so far.

python benchmarks/api_calls.py FOLDER FLOWS
"""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tables import usage_row

import fedids

FOLDER, FLOWS = Path(sys.argv[1]), int(sys.argv[2])


@contextmanager
def timed(name: str) -> Iterator[None]:
    began, cpu = time.perf_counter(), time.process_time()
    yield
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    usage_row(f"`{name}`", FLOWS, seconds, cpu, megabytes)


with timed("fedids.read"):
    flows = fedids.read(FOLDER / "conn.log")
with timed("flows.to_pandas"):
    frame = flows.to_pandas()
with timed("fedids.load"):
    starter = fedids.load("starter")
with timed("model.incidents"):
    starter.incidents(frame)
with timed("fedids.simulate"):
    run = fedids.simulate(data=frame, rounds=3, progress=False)
with timed("run.table"):
    run.table()
with timed("run.predictions"):
    run.predictions()
with timed("run.save"):
    run.save(FOLDER / "api")
