"""The sites in a run, and the coordinator's exchanges with them over any Flower `Grid`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedids.errors import UserError
from fedids.messages import HELLO, Greeting, Plan, Request, pack, read_body

_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Member:
    node: int
    name: str
    flows: int


class Roster:
    def __init__(self, grid: Grid, plan: Plan, name_of: Callable[[int], str]) -> None:
        self._grid = grid
        self._plan = plan
        self._name_of = name_of
        self._members: dict[int, Member] = {}

    def present(self) -> list[Member]:
        """The sites that can take part now, in order of name. Any that are new are greeted first."""
        nodes = set(self._grid.get_node_ids())
        hellos = {node: pack(Request(plan=self._plan)) for node in nodes - self._members.keys()}
        for node, reply in self.exchange(HELLO, hellos).items():
            if reply.has_error():
                raise UserError(f"{self._name_of(node)} refused the run: {reply.error.reason}.")
            self._members[node] = Member(node, self._name_of(node), read_body(reply, Greeting).flows)
        return sorted((self._members[node] for node in nodes), key=lambda member: member.name)

    def exchange(self, kind: str, contents: Mapping[int, RecordDict]) -> dict[int, Message]:
        """Send each node its content, and return the replies by node."""
        messages = [Message(content, dst_node_id=node, message_type=kind) for node, content in contents.items()]
        waiting = set(self._grid.push_messages(messages))
        replies = {}
        while waiting:
            for reply in self._grid.pull_messages(list(waiting)):
                waiting.discard(reply.metadata.reply_to_message_id)
                replies[reply.metadata.src_node_id] = reply
            if waiting:
                time.sleep(_POLL_SECONDS)
        return replies
