"""Flower's Fleet protocol, as far as a site needs it: four routes, and a signed time on every request.

A message travels whole in one request. Flower's own nodes make two requests for each array.
"""

from base64 import b64decode
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE

MEDIA_TYPE = PROTOBUF_MEDIA_TYPE
MAX_SKEW_SECONDS = 300
HOLD_SECONDS = 5  # how long the coordinator keeps a request open while it has nothing to say
SILENCE_SECONDS = 20  # after which either side counts the other as gone


class Route(StrEnum):
    ACTIVATE = "/v1/fleet/activate-node"
    HEARTBEAT = "/v1/fleet/send-node-heartbeat"
    PULL = "/v1/fleet/pull-messages"
    PUSH = "/v1/fleet/push-messages"


class Refusal(StrEnum):
    """Why the coordinator turns a request away. The value is the whole body of its answer."""

    UNSIGNED = "unsigned"
    NOT_ADMITTED = "not-admitted"
    REVOKED = "revoked"
    CLOCK = "clock"
    OVERSIZED = "oversized"
    MALFORMED = "malformed"
    BUSY = "busy"


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal


def signer(headers: Mapping[str, str]) -> tuple[EllipticCurvePublicKey, float]:
    """The key that signed a request, and how many seconds its clock is ahead of ours."""
    try:
        key = bytes_to_public_key(b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER], validate=True))
        signature = b64decode(headers[FLEET_HTTP_SIGNATURE_HEADER], validate=True)
        time = headers[TIMESTAMP_HEADER]
        if isinstance(key, EllipticCurvePublicKey) and verify_signature(key, time.encode(), signature):
            return key, (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds()
    except Exception as error:  # anyone may send these headers, and each library has errors of its own
        raise Refused(Refusal.UNSIGNED) from error
    raise Refused(Refusal.UNSIGNED)
