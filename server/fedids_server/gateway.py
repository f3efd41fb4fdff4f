"""What partners can reach: four Fleet routes, each for admitted keys only."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fedids.federation.flower import fleet
from fedids.federation.flower.fleet import Rejected, Rejection, Route
from fedids.federation.flower.superlink import SuperLink
from fedids.federation.keys import fingerprint
from fedids.federation.messages import ErrorCode
from fedids_server.admissions import Admissions

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 8  # for each site, which needs two
SMALL_BYTES = 1 << 20
REPLY_GROWTH = 2  # a masked reply is twice the size of its request
_STATUS = {Rejection.OVERSIZED: 413, Rejection.MALFORMED: 400, Rejection.BUSY: 429}
_CODES = {Rejection.OVERSIZED: ErrorCode.OVERSIZED, Rejection.MALFORMED: ErrorCode.UNREADABLE}


@dataclass
class Caller:
    """An admitted site that has been heard from."""

    name: str
    node: int
    bytes_to: int = 0
    bytes_from: int = 0
    largest_message: int = 0
    open_requests: int = 0
    heartbeats: int = 0
    has_mail: asyncio.Event = field(default_factory=asyncio.Event)


class Gateway:
    """An ASGI application. It reads no request's body until it knows who signed the request."""

    def __init__(self, link: SuperLink, admissions: Admissions, authority: str) -> None:
        self.callers: dict[str, Caller] = {}
        """By the fingerprint of their keys."""
        self._link = link
        self._admissions = admissions
        self._authority = authority
        self._warned: dict[tuple[str, Rejection], float] = defaultdict(lambda: -float("inf"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST" or scope["path"] not in set(Route):
            response = Response(status_code=404)
        else:
            try:
                response = Response(await self._answer(request), media_type=fleet.MEDIA_TYPE)
            except Rejected as rejected:
                response = Response(rejected.rejection, _STATUS.get(rejected.rejection, 401))
            except (ClientDisconnect, TimeoutError):
                response = Response(status_code=408, headers={"connection": "close"})
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> bytes:
        route = Route(request.scope["path"])
        key, skew = fleet.signer(request.headers, self._authority, route)
        identity = fingerprint(key)
        caller = self._admitted(identity)
        if abs(skew) > fleet.MAX_SKEW_SECONDS:
            off = f"{abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} this machine's"
            raise self._refuse(caller.name, Rejection.CLOCK, f"{caller.name}: its clock is {off}; set both by NTP")
        if caller.open_requests >= MAX_OPEN_REQUESTS:
            raise Rejected(Rejection.BUSY)
        caller.open_requests += 1
        try:
            if route == Route.PUSH:
                return await self._push(request, caller)
            await _body(request, SMALL_BYTES)
            if route == Route.ACTIVATE:
                return self._link.activate(caller.node)
            if route == Route.HEARTBEAT:
                return await self._heartbeat(request, caller)
            return await self._pull(caller, identity)
        finally:
            caller.open_requests -= 1

    def _admitted(self, key: str) -> Caller:
        name, caller = self._admissions.name_of(key), self.callers.get(key)
        if caller and caller.name != name:
            self._link.disconnect(caller.node)
        if not name:
            if revoked := self._admissions.revoked().get(key):
                raise self._refuse(revoked, Rejection.REVOKED, f"{revoked}: its key is revoked")
            raise self._refuse("", Rejection.NOT_ADMITTED, f"the key {key}: it is not admitted")
        if not caller or caller.name != name:
            caller = self.callers[key] = Caller(name, self._link.register(name, key))
        return caller

    def _refuse(self, name: str, rejection: Rejection, text: str) -> Rejected:
        if time.monotonic() - self._warned[name, rejection] > 10:  # so that nobody can flood the log
            self._warned[name, rejection] = time.monotonic()
            log.warning("Refused %s.", text, extra={"site": name})
        return Rejected(rejection)

    async def _heartbeat(self, request: Request, caller: Caller) -> bytes:
        caller.heartbeats = mine = caller.heartbeats + 1
        answer = self._link.heartbeat(caller.node)
        with suppress(TimeoutError):
            await asyncio.wait_for(request.receive(), fleet.HOLD_SECONDS)  # returns if the connection closes
            if caller.heartbeats == mine:
                self._link.disconnect(caller.node)
        return answer

    async def _pull(self, caller: Caller, key: str) -> bytes:
        loop = asyncio.get_running_loop()
        caller.has_mail.clear()
        self._link.wakers[caller.node] = lambda: loop.call_soon_threadsafe(caller.has_mail.set)
        message = self._link.next_message(caller.node)
        if not message:
            with suppress(TimeoutError):
                await asyncio.wait_for(caller.has_mail.wait(), fleet.HOLD_SECONDS)
            message = self._link.next_message(self._admitted(key).node)  # it may be revoked by now
        caller.bytes_to += len(message)
        caller.largest_message = max(caller.largest_message, len(message))
        return message

    async def _push(self, request: Request, caller: Caller) -> bytes:
        if not caller.largest_message:  # it answers a coordinator that has since been restarted
            return b""
        try:
            body = await _body(request, SMALL_BYTES + REPLY_GROWTH * caller.largest_message)
            caller.bytes_from += len(body)
            return self._link.store_reply(caller.node, body)
        except Rejected as rejected:
            if rejected.rejection in _CODES:
                self._link.fail(caller.node, _CODES[rejected.rejection])
            raise


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    chunks = request.stream()
    while chunk := await asyncio.wait_for(anext(chunks), fleet.SILENCE_SECONDS):
        body += chunk
        if len(body) > limit:
            raise Rejected(Rejection.OVERSIZED)
    fleet.check_body(request.headers, content := bytes(body))
    return content
