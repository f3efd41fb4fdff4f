"""Training one simulated federation, through the real ClientApp and ServerApp."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor

from fedids.detector import Detector
from fedids.errors import UserError
from fedids.flows.table import Flows
from fedids.messages import Plan
from fedids.settings import Training
from fedids_client.app import client_app
from fedids_client.site import Site
from fedids_server.app import Coordinator, Progress, server_app
from fedids_sim.grid import InProcessGrid
from fedids_sim.hostile import HostileSite
from fedids_sim.settings import SimulationSettings

_FIRST_NODE = 2  # Flower keeps 1 for the SuperLink


def federate(
    detector: Detector,
    holdings: Mapping[str, Flows],
    validation: Flows,
    settings: SimulationSettings,
    pool: Executor,
    on_round: Callable[[Progress], None],
) -> Progress:
    """Train `detector` in place, on sites that hold these flows. The last `settings.hostile` of them are hostile."""
    honest = len(holdings) - settings.hostile
    if honest < 1:
        raise UserError(f"{settings.hostile} hostile sites of {len(holdings)} leave no honest one: use fewer.")
    sites = {
        _FIRST_NODE + n: Site(name, flows, detector.device)
        if n < honest
        else HostileSite(name, flows, detector.device, settings.hostility)
        for n, (name, flows) in enumerate(holdings.items())
    }
    plan = Plan(blueprint=detector.blueprint, training=settings.part(Training))
    coordinator = Coordinator(
        plan, detector, name_of=lambda node: sites[node].name, validation=validation, on_round=on_round
    )
    InProcessGrid({node: client_app(site) for node, site in sites.items()}, pool).serve(server_app(coordinator))
    return coordinator.progress
