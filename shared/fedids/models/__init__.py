"""The table of models. A built-in one is a file with a `Network` in it, and a line here."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fedids.base.errors import UserError
from fedids.base.registry import Registry

if TYPE_CHECKING:
    from fedids.models.network import Network


@dataclass(frozen=True)
class ModelEntry:
    network: "str | type[Network]"
    """The class, or `module:Class`, which is imported only when it is used."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """The settings in which this model differs from `RunSettings`."""
    private: Mapping[str, object] | None = None
    """Its further differences in a private run. None if it can't train privately, as one flow affects others."""
    for_behaviour: str | None = None
    """The class that takes its place in the `behaviour` schema, where a flow brings its own neighbours."""
    light: bool = False
    """Whether it has been shown to learn a benchmark's features as well when narrower, and in fewer rounds."""
    skips_redundant: bool = False
    """Whether it leaves out CICFlowMeter's redundant features."""

    def network_class(self, *, behaviour: bool = False) -> "type[Network]":
        network = (self.for_behaviour if behaviour else None) or self.network
        return pkgutil.resolve_name(network) if isinstance(network, str) else network


_PRIVATE = {"width": 64, "rounds": 200, "local_steps": 2, "learning_rate": 0.04, "weight_decay": 0.0}
_PRIVATE_SEQUENCE = _PRIVATE | {"width": 32, "sample_rate": 0.03, "local_steps": 3, "learning_rate": 0.015}
_SEQUENCE = ({"width": 48, "rounds": 150}, _PRIVATE_SEQUENCE)


_BUILT_IN = {
    "gat": ModelEntry(
        "fedids.models.gat:Gat",
        private=_PRIVATE | {"anchors": 12},
        for_behaviour="fedids.models.history:HistoryGat",
        light=True,
        skips_redundant=True,
    ),
    "cnn-bilstm": ModelEntry(
        "fedids.models.cnn_bilstm:CnnBiLstm", *_SEQUENCE, for_behaviour="fedids.models.history:HistoryCnnBiLstm"
    ),
    "mlp": ModelEntry("fedids.models.mlp:Mlp", private=_PRIVATE, light=True, skips_redundant=True),
    "gcn": ModelEntry("fedids.models.gcn:Gcn", skips_redundant=True),
    "sage": ModelEntry("fedids.models.sage:Sage", skips_redundant=True),
    "cnn-lstm-dnn": ModelEntry("fedids.models.cnn_lstm_dnn:CnnLstmDnn", *_SEQUENCE),
    "cnn-bilstm-no-attention": ModelEntry("fedids.models.ablations:WithoutAttention", *_SEQUENCE),
    "cnn": ModelEntry("fedids.models.ablations:Cnn", *_SEQUENCE),
    "rnn": ModelEntry("fedids.models.rnn:Rnn", {"width": 24, "rounds": 150}, _PRIVATE_SEQUENCE | {"width": 16}),
}


def _entry_for(network: Any) -> ModelEntry:
    from fedids.models.network import Network

    if not (isinstance(network, type) and issubclass(network, Network)):
        raise UserError(f"{network!r:.80} is no model: give a subclass of fedids.Network, and not an instance.")
    return ModelEntry(network, network.defaults, _PRIVATE | dict(network.defaults) if network.private else None)


MODELS = Registry("fedids.models", _BUILT_IN, _entry_for)


def register_model(name: str, network: "type[Network]") -> None:
    """Let `model=name` train this subclass of `fedids.Network`, and let its model files load, in this process.

    For the command line and real sites, a package declares it under the entry point `fedids.models` instead.
    """
    MODELS.register(name, network)
