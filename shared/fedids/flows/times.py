"""When flows happened. A time that could mean two things is refused, never guessed."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.flows.arrays import words_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.io.instants import iso_instants
from fedids.flows.schemas import BASIC, CIC
from fedids.flows.table import Flows


@dataclass(frozen=True)
class Clock:
    timezone: str | None = None
    """Of times that carry no offset."""
    time_format: str | None = None
    """For `strptime`, where the flows' times are not ISO 8601."""

    def seconds(self, time: datetime, source: str) -> float:
        """Seconds since 1970."""
        if time.tzinfo:
            return time.timestamp()
        if not self.timezone:
            raise UserError(
                f"{source}: the time {time} has no time zone: give it with --timezone, such as Europe/Paris."
            )
        try:
            zone = ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(f"Unknown time zone {self.timezone!r}: give one such as UTC or Europe/Paris.") from None
        seconds = time.replace(tzinfo=zone).timestamp()
        if seconds != time.replace(tzinfo=zone, fold=1).timestamp():
            raise UserError(
                f"{source}: the time {time} came twice or never in {self.timezone}, as the clocks changed: "
                "write times with their offset, or in UTC."
            )
        return seconds

    def periods(self, flows: Flows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each flow's start and end, in seconds since 1970."""
        assert flows.context is not None and flows.schema in (BASIC, CIC, BEHAVIOUR)
        starts = self.parse_all(flows.context["time"].combine_chunks(), flows.files[-1])
        return starts, starts + durations_of(flows)

    def parse_all(self, texts: pa.Array, file: str) -> NDArray[np.float64]:
        """Where Arrow can read them, only one time of each minute is parsed, which gives that minute's offset."""
        written = None if self.time_format or texts.null_count else iso_instants(texts)[0]
        if written is None:
            words, indices = words_of(texts)
            return np.array([self.parse(word.strip(), file) for word in words])[indices]
        _, firsts, minutes = np.unique(written // 60_000_000, return_index=True, return_inverse=True)
        parsed = np.array([self.parse(texts[first].as_py(), file) for first in firsts.tolist()])
        offsets = np.rint(parsed - written[firsts] / 1e6).astype(np.int64)
        return (written + offsets[minutes] * 1_000_000) / 1e6

    def parse(self, text: str, file: str) -> float:
        if not text:
            raise UserError(f"{file} has flows with no time: label it by --rules that name no period.")
        try:
            time = datetime.strptime(text, self.time_format) if self.time_format else datetime.fromisoformat(text)
        except ValueError:
            raise UserError(f"{file}: {time_format_advice(text, self.time_format)}") from None
        return self.seconds(time, file)


def durations_of(flows: Flows) -> NDArray[np.float64]:
    """In seconds, or 0 in a schema that is not known to have them."""
    if flows.schema not in (BASIC, CIC, BEHAVIOUR):
        return np.zeros(len(flows))
    durations = np.nan_to_num(flows.values[:, 1], posinf=0).clip(0).astype(np.float64)
    return durations if flows.schema is BEHAVIOUR else durations / 1e6


def time_format_advice(text: str, time_format: str | None) -> str:
    hours = "%I:%M:%S %p" if text.endswith(("AM", "PM")) else "%H:%M:%S"
    return (
        f"the time {text!r:.50} is not in the form {time_format or 'of ISO 8601'}: "
        f"give its form with --time-format, such as '%d/%m/%Y {hours}'."
    )
