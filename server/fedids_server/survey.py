"""Learning a run's schema and classes from its sites, when nothing at the coordinator names them."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable

from flwr.serverapp import Grid

from fedids import __version__
from fedids.messages import DESCRIBE, Offer, Refusal, pack, read_body
from fedids_server.attendance import Attendance
from fedids_server.courier import Courier, is_lost

log = logging.getLogger(__name__)


def commonest_offer(grid: Grid, name_of: Callable[[int], str], attendance: Attendance) -> Offer:
    """What most sites' files are. It is settled as soon as the absent sites can no longer outvote it."""
    courier, asked, offers, until = Courier(grid), set[int](), dict[str, Offer](), math.inf
    while True:
        online = set(grid.get_node_ids())
        courier.send(DESCRIBE, {node: pack() for node in online - asked - courier.busy})
        asked = online
        for node, reply in courier.collect().items():
            if is_lost(reply):
                asked.discard(node)
                continue
            try:
                offers[name_of(node)] = read_body(reply, Offer)
            except Refusal:
                text = "%s can't describe its flows: install fedids %s there."
                log.warning(text, name_of(node), __version__, extra={"site": name_of(node)})
        absent = len(set(attendance.admitted()) - offers.keys())
        votes = Counter(offers[name] for name in sorted(offers)).most_common()
        if len(offers) >= attendance.quorum:
            until = min(until, time.monotonic() + attendance.waiting.wait)
            lead = votes[0][1] - (votes[1][1] if votes[1:] else 0)
            if lead >= absent or time.monotonic() >= until:
                return votes[0][0]
        attendance.say_who_is_missing(offers)
