"""Secure aggregation by pairwise masks (Bonawitz et al., 2017, without its recovery from dropouts).

Each two sites of a round agree a secret by X25519, with keys that their long-term keys have signed. One adds the
secret's ChaCha20 stream to its update and the other subtracts it, modulo 2^64, so only the sum over the whole
roster means anything. No message ever opens a mask: if a site drops out, that round's sum is lost.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray
from pydantic import Field

from fedids.base.config import Strict
from fedids.privacy.randomness import Stream
from fedids.training.optimiser import State

FEWEST_NOISELESS_PARTNERS = 3
"""A round gives three sums for each weight. With fewer partners, those could be solved for one site's gradient."""
_HALF_SCALE, _HALF_LARGEST = 2.0**24, 64.0
"""The change and Adam's mean take half a word each. A weighted mean of such values fits in 31 bits."""
ROUNDING = 0.5 / _HALF_SCALE
"""The most by which each site's rounding can move a weight of the mean."""
_WHOLE_SCALE, _WHOLE_LARGEST = 2.0**52, 1024.0
"""Adam's mean square needs the range of a whole one."""
_SIGNATURE = ec.ECDSA(hashes.SHA384())

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$", max_length=256)]


class KeyShare(Strict):
    """A site's signed key for masks. Its size is signed too, or a coordinator could weigh the others at nothing."""

    name: str = Field(max_length=255)
    flows: int = Field(ge=1)
    exchange_key: Hex
    guarded: bool = False
    """Whether the site never sends an update that has neither noise nor a mask."""
    alike: bool = False
    """Whether it demands that all sites weigh the same. Without noise, unequal weights tell them apart in the sum."""
    signature: Hex = "00"

    @classmethod
    def signed(
        cls, name: str, flows: int, key: x25519.X25519PrivateKey, by: ec.EllipticCurvePrivateKey, **terms: bool
    ) -> "KeyShare":
        exchange_key = key.public_key().public_bytes_raw().hex()
        key_share = cls.model_validate({"name": name, "flows": flows, "exchange_key": exchange_key} | terms)
        return key_share.model_copy(update={"signature": by.sign(key_share._claim(), _SIGNATURE).hex()})

    def is_signed_by(self, key: ec.EllipticCurvePublicKey) -> bool:
        try:
            key.verify(bytes.fromhex(self.signature), self._claim(), _SIGNATURE)
        except InvalidSignature:
            return False
        return True

    def _claim(self) -> bytes:
        return b"fedids key share 1\n" + self.model_dump_json(exclude={"signature"}).encode()


def sizes_of(roster: Sequence[KeyShare]) -> list[int]:
    """What each site's weight and batch go by."""
    sizes = [key_share.flows for key_share in roster]
    return [sum(sizes) // len(sizes)] * len(sizes) if any(key_share.alike for key_share in roster) else sizes


def mask(
    update: State,
    start: State,
    *,
    share: float,
    key: x25519.X25519PrivateKey,
    own: KeyShare,
    roster: Sequence[KeyShare],
    nonce: bytes,
) -> NDArray[np.uint64]:
    """`share` of the update, under a mask for each partner.

    `nonce` names the run, the round and the settings. Sites that were told different ones, or a different roster
    or start, make masks that never cancel. A key must never mask two updates for one occasion.
    """
    binding = hashlib.sha256(b"fedids mask 1\n")
    for part in (nonce, *(each.model_dump_json().encode() for each in roster), _flat(start).numpy().tobytes()):
        binding.update(hashlib.sha256(part).digest())
    words = _as_words(update, start, share)
    for partner in roster:
        if partner != own:
            secret = key.exchange(x25519.X25519PublicKey.from_public_bytes(bytes.fromhex(partner.exchange_key)))
            # Naming the pair stops a partner from copying another's key, so that two masks cancel each other.
            pair = json.dumps(sorted([own.name, partner.name])).encode()
            stream = Stream(HKDF(hashes.SHA256(), 32, salt=None, info=binding.digest() + pair).derive(secret))
            (np.add if own.name < partner.name else np.subtract)(words, stream.words(len(words)), out=words)
    return words


def unmask(total: NDArray[np.uint64], start: State) -> State:
    """The weighted mean of a roster's updates, from the sum of all their masked forms, which wraps around."""
    size = len(start.weights)
    pairs, squares = np.split(total.view(np.int64), [_pairs(start)])
    low = pairs.astype(np.int32)
    halves = torch.from_numpy(np.concatenate([(pairs - low) >> 32, low]) / _HALF_SCALE).float()
    weights = start.weights + halves[:size]
    if start.moments is None:
        return State(weights)
    return State(weights, torch.stack([halves[size:], torch.from_numpy(squares / _WHOLE_SCALE).float()]))


def masked_length(start: State) -> int:
    return _pairs(start) + (0 if start.moments is None else len(start.weights))


def _pairs(start: State) -> int:
    """How many words hold two values each."""
    return (len(start.weights) + 1) // 2 if start.moments is None else len(start.weights)


def _as_words(update: State, start: State, share: float) -> NDArray[np.uint64]:
    """A pair is the number `high * 2**32 + low`, so a sum of pairs is the pair of their sums."""

    def fixed_point(values: torch.Tensor, scale: float, largest: float) -> torch.Tensor:
        return values.double().clamp_(-largest, largest).mul_(share * scale).round_().long()

    change = update.weights - start.weights
    mean, square = (torch.zeros(len(change) % 2), torch.zeros(0)) if update.moments is None else update.moments
    high, low = fixed_point(torch.cat([change, mean]), _HALF_SCALE, _HALF_LARGEST).view(2, -1)
    return torch.cat([high * 2**32 + low, fixed_point(square, _WHOLE_SCALE, _WHOLE_LARGEST)]).numpy().view(np.uint64)


def _flat(state: State) -> torch.Tensor:
    return state.weights if state.moments is None else torch.cat([state.weights, state.moments.flatten()])
