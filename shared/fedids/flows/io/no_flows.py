"""What is said of files that gave no flows."""

from collections import Counter
from collections.abc import Mapping

from fedids.base.text import counted, shortened
from fedids.flows.io import zeek
from fedids.flows.io.layout import NotFlows

OTHER_EVENT = "another type of event"

_NOT_DATA = ("blank", "comment", "repeated header")
_MOST_NAMES = 30
_FIXES = {
    OTHER_EVENT: "add `flow` to the types of eve-log in suricata.yaml",
    zeek.OTHER_LOG: "give Zeek's conn.log",
}


def cause(set_aside: Counter[str], unit: str, first_fault: str) -> str | None:
    """Why a file's data gave no flow, and the fix. None if it held no data."""
    reasons = [(reason, count) for reason, count in set_aside.most_common() if reason not in _NOT_DATA]
    if not reasons:
        return None
    counts = "; ".join(f"{count:,} {unit}{'s' * (count > 1)}, {reason}" for reason, count in reasons[:3])
    if first_fault and reasons[0][0] not in _FIXES:
        return f"Set aside: {counts}. Correct them, beginning with {first_fault}."
    usual = "capture IP traffic, with whole headers" if unit == "packet" else "give a file with one flow a line"
    return f"Set aside: {counts}. To get flows, {_FIXES.get(reasons[0][0], usual)}."


def other_files(errors: Mapping[str, NotFlows], *, beside_zeek: bool) -> list[str]:
    """A line for each, but one for all that a folder of Zeek's holds besides its conn.log."""
    paths = {file: zeek.path_in_name(file) for file in errors}
    logs = {file: path for file, path in paths.items() if beside_zeek and path != "conn"}
    lines = [f"Set aside: {error}" for file, error in errors.items() if file not in logs]
    if names := sorted(set(logs.values())):
        listed = shortened(names, _MOST_NAMES)
        lines.append(f"Set aside {counted(len(logs), 'file')} other than Zeek's conn.log: {listed}.")
    return lines
