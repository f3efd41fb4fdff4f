"""Measure `detect`'s memory under a million sources: python benchmarks/incident_memory.py [FLOWS] [FORMAT]

A Zeek log is piped to the starter. Half its flows are unanswered probes from the internet. The rest come from as many
inside hosts, of which 20,000 beacon, so that every table of the incidents fills.
"""

import resource
import subprocess
import sys

import numpy as np
import psutil
from processes import FEDIDS

FLOWS, FORMAT = int(sys.argv[1]) if len(sys.argv) > 1 else 10**7, sys.argv[2] if len(sys.argv) > 2 else "incidents"
SOURCES, BEACONS, AT_ONCE = 10**6, 20_000, 100_000
FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration orig_bytes resp_bytes orig_pkts resp_pkts "
    "orig_ip_bytes resp_ip_bytes"
)
ANSWERED, UNANSWERED = "0.3\t300\t200\t5\t4\t560\t408", "0\t0\t0\t1\t0\t52\t0"


def address(first, number):
    return f"{first}.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def line(n, chance):
    if n % 2:
        ends = f"{address(45, chance % (SOURCES // 2))}\t40000\t10.200.0.1\t{chance % 60_001}\ttcp\t{UNANSWERED}"
    elif n % 4:
        ends = f"{address(10, n // 4 % BEACONS)}\t{30_000 + chance % 30_000}\t185.7.7.7\t8443\ttcp\t{ANSWERED}"
    else:
        ends = f"{address(10, chance % (SOURCES // 2))}\t40000\t{address(151, chance >> 8)}\t23\ttcp\t{UNANSWERED}"
    return f"{1.7e9 + n / 1000:.3f}\tC{n:017x}\t{ends}\n"


command = [FEDIDS, "detect", "starter", "--format", FORMAT]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as detector:
    random = np.random.default_rng(0)
    detector.stdin.write("#separator \\x09\n#fields\t" + FIELDS.replace(" ", "\t") + "\n")
    for start in range(0, FLOWS, AT_ONCE):
        detector.stdin.write(
            "".join(map(line, range(start, start + AT_ONCE), random.integers(1 << 32, size=AT_ONCE).tolist()))
        )
        if (start + AT_ONCE) % 10**6 == 0:
            print(
                f"{start + AT_ONCE:,} flows: {psutil.Process(detector.pid).memory_info().rss / 1e6:.0f} MB", flush=True
            )
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"At most {used.ru_maxrss * 1024 / 1e6:.0f} MB, and {used.ru_utime + used.ru_stime:.0f} s of CPU")
