"""The feature encoding: a model's view of a flow. It uses no statistics, so sites agree on it and it leaks nothing.

With z = sign(x) * log(1 + |x|), where x is (value - centre) * scale, each kind of feature becomes:

    share       2z
    level       z
    magnitude   z/4
    amount      z/4, and the sine and cosine of z
    signature   as an amount, and the sine and cosine of 4z, 16z and 64z, which tell close values apart
    code        as a signature, and its 16 bits
    category    one input for each word of the schema's vocabulary

Infinity and NaN, which meters write for the rates of a flow without duration, are read as 0.
Saved models depend on this encoding: a change to it needs a new version of the model file.
"""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from fedids.base.kernels import cos, log1p, sin
from fedids.flows.schema import Schema

_FINE = (1.0, 4.0, 16.0, 64.0)
_FREQUENCIES = {"amount": _FINE[:1], "signature": _FINE, "code": _FINE}
_SCALES = {"share": 2.0, "level": 1.0, "category": 0.0}
_BITS = 16
_WIDEST_REGISTER = 64


class Encoder(nn.Module):
    """Turns values [..., features] into an encoding x [..., width]. It has nothing to learn."""

    seen: Tensor
    ceilings: Tensor
    centres: Tensor
    units: Tensor
    scales: Tensor
    waved: Tensor
    frequencies: Tensor
    coded: Tensor
    masks: Tensor
    worded: Tensor
    words: Tensor

    def __init__(self, schema: Schema, skipped: Collection[str] = ()) -> None:
        """The `skipped` features give no input."""
        super().__init__()
        seen = [column for column, feature in enumerate(schema.features) if feature.name not in skipped]
        features = list(enumerate(schema.features[column] for column in seen))
        waves = [(i, frequency) for i, f in features for frequency in _FREQUENCIES.get(f.kind, ())]
        bits = [(i, 1 << bit) for i, f in features if f.kind == "code" for bit in range(_BITS)]
        words = [(i, word) for i, f in features for word in range(len(f.vocabulary))]
        tables = {
            "seen": torch.tensor(seen),
            "ceilings": torch.tensor([f.ceiling for _, f in features]),
            "centres": torch.tensor([f.centre for _, f in features]),
            "units": torch.tensor([f.scale for _, f in features]),
            "scales": torch.tensor([_SCALES.get(f.kind, 0.25) for _, f in features]),
            "waved": torch.tensor([i for i, _ in waves], dtype=torch.long),
            "frequencies": torch.tensor([frequency for _, frequency in waves]),
            "coded": torch.tensor([i for i, _ in bits], dtype=torch.long),
            "masks": torch.tensor([mask for _, mask in bits], dtype=torch.int32),
            "worded": torch.tensor([i for i, _ in words], dtype=torch.long),
            "words": torch.tensor([word for _, word in words], dtype=torch.float32),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        self.features = len(schema.features)
        self.owners = [seen[i] for i, _ in (*features, *words, *waves, *waves, *bits)]
        """For each input of the encoding, the feature that it comes from."""
        self.width = len(self.owners)

    def forward(self, values: Tensor, *, apart: bool = False) -> Tensor:
        """With `apart`, no two flows share a vector register: some libraries round a sine by its neighbours' sizes."""
        values = _columns(values, self.seen) if len(self.seen) < self.features else values
        values = values.minimum(self.ceilings).sub_(self.centres).mul_(self.units).nan_to_num_(0.0, 0.0, 0.0)
        z = log1p(values.abs()).copysign_(values)
        angles = _columns(z, self.waved).mul_(self.frequencies)
        bits = _columns(values.detach(), self.coded).clamp_(-1, 2**_BITS - 1).int().bitwise_and_(self.masks)
        words = _columns(values, self.worded) == self.words
        count = angles.shape[-1]
        angles = nn.functional.pad(angles, (0, -count % _WIDEST_REGISTER)) if apart else angles
        waves = sin(angles)[..., :count], cos(angles)[..., :count]
        return torch.cat([z * self.scales, words.float(), *waves, bits.sign_().float()], -1)

    def position(self, x: Tensor) -> Tensor:
        """The part of an encoding in which the distance between flows is measured: scaled logarithms and words."""
        return x[..., : len(self.seen) + len(self.words)]


def _columns(table: Tensor, indices: Tensor) -> Tensor:
    return table.gather(-1, indices.expand(*table.shape[:-1], -1))
