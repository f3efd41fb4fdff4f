"""The table of models. A new one is a file with a `Network` in it, and a line here."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Model:
    network: str
    """`module:Class`, imported only when it is used."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """The settings in which this model differs from `fedids.settings`."""


MODELS = {
    "gat": Model("fedids.models.gat:Gat"),
    "cnn-bilstm": Model("fedids.models.cnn_bilstm:CnnBiLstm", {"width": 48, "rounds": 150}),
    "mlp": Model("fedids.models.mlp:Mlp"),
}
