"""A Flower `Grid` whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedids.flower_internals import assign_message_id, start_local_run


class InProcessGrid(Grid):
    """Hands each message to its ClientApp on one of the pool's threads."""

    def __init__(self, apps: Mapping[int, ClientApp], pool: Executor) -> None:
        start_local_run()
        self._apps = apps
        self._pool = pool
        self._contexts = {node: _context(node) for node in apps}
        self._ids = map(str, itertools.count(1))
        self._replies: dict[str, Future[Message]] = {}

    def serve(self, app: ServerApp) -> None:
        app(self, _context(0))

    def get_node_ids(self) -> list[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message, id in zip(messages, self._ids, strict=False):
            assign_message_id(message, id)
            node = message.metadata.dst_node_id
            self._replies[id] = self._pool.submit(self._apps[node], message, self._contexts[node])
            ids.append(id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Waits for every reply, so that no result depends on which thread finished first."""
        return [self._replies.pop(id).result() for id in message_ids]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        return self.pull_messages(self.push_messages(messages))

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def set_run(self, run: object) -> None:
        raise NotImplementedError("a simulation has no SuperLink, and so no Run")

    @property
    def run(self):  # type: ignore[no-untyped-def]
        raise NotImplementedError("a simulation has no SuperLink, and so no Run")


def _context(node: int) -> Context:
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})
