"""`fedids client run`: answer the coordinator until the final model has come."""

import logging
from typing import TYPE_CHECKING

from flwr.app import Context, RecordDict

from fedids.flower_internals.wire import push_request
from fedids.private_folder import running_in
from fedids.status import Peer, Status, publishing
from fedids_client import sent_log
from fedids_client.connection import Connection
from fedids_client.folder import SiteFolder

if TYPE_CHECKING:
    from fedids_client.partner import Partner

log = logging.getLogger(__name__)

LAST_REPLY_SECONDS = 10  # the model is safe by then, and the coordinator may be gone for good


class SiteRun:
    def __init__(self, folder: SiteFolder) -> None:
        settings = folder.settings
        self._folder = folder
        self._connection = Connection(
            settings.name, folder.invite, folder.key, settings.limits.message_bytes, settings.proxy
        )
        self._site: Partner | None = None
        self._bytes_sent = 0

    def run(self, device: str) -> "Partner":
        with (
            running_in(self._folder.path),
            publishing(self._folder.path, logging.getLogger(__package__), self.status),
        ):
            self._connection.check()
            # Imported only now, so that a refusal doesn't wait for torch.
            from fedids.devices import choose_device
            from fedids_client.app import client_app
            from fedids_client.partner import Partner

            site = self._site = Partner(self._folder, choose_device(device))
            app = client_app(site)
            context = Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={})
            with self._connection.present():
                while not site.final:
                    reply = app(self._connection.receive(), context)
                    wire = push_request(reply)
                    sent_log.record(self._folder.path / "sent.jsonl", reply, wire, site.round)
                    self._bytes_sent += len(wire)
                    self._connection.send(wire, patience=LAST_REPLY_SECONDS if site.final else float("inf"))
            log.info("The run is over, and its model is in %s.", self._folder.path)
        return site

    def status(self) -> Status:
        coordinator = Peer(
            name="coordinator",
            connected=self._connection.connected,
            bytes_sent=self._bytes_sent,
            bytes_received=self._connection.bytes_received,
        )
        round, rounds = (self._site.round, self._site.rounds) if self._site else (0, 0)
        return Status(round=round, rounds=rounds, peers=[coordinator])
