"""What a run on nodes leaves behind."""

from typing import Any

from fedids import __version__
from fedids.metrics import Figures
from fedids.model_file import TrainedModel
from fedids.nodes.detector import NodeCard, NodeDetector
from fedids_sim.nodes.settings import NodeSettings
from fedids_sim.results import FORMAT_VERSION, Outcome


def outcome_of(
    detector: NodeDetector, settings: NodeSettings, data: dict[str, Any], runs: dict[str, Figures], **more: Any
) -> Outcome:
    card = NodeCard(blueprint=detector.blueprint, synthetic=data["synthetic"])
    head = {"format_version": FORMAT_VERSION, "written_by": __version__, "kind": detector.blueprint.kind}
    body = {"settings": settings.model_dump(mode="json"), "data": data, "runs": runs}
    return Outcome(TrainedModel(card, detector), head | body | more)
