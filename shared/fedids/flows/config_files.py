"""Read options from a run's config, for commands that use no other part of it."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from fedids.base.config import read_yaml, validate
from fedids.flows.options import ReadOptions

OTHER_KEYS = """
    anchors baselines batch beta data delta device epsilon further_epsilons heads hostile hostility init layers
    learning_rate local_steps model neighbours other_models out participation period periods plain pooled proximal_mu
    quorum radius recipe reproducible_noise round_timeout rounds sample_rate secure_aggregation seed seeds
    server_learning_rate server_momentum sites split strategy synthetic_flows test timezone wait weight_decay width
    window
    further_splits further_strategies
""".split()  # noqa: SIM905
"""Of every kind of run. A test keeps them in step with the settings, which a site has no need to import."""


def read_options(config: Path | None, given: Mapping[str, object]) -> ReadOptions:
    """Those that are `given` override CONFIG's. None and False stand for "not given", but a column may be named 0."""
    own = ReadOptions.known_keys()
    written = read_yaml(config, [*own, *OTHER_KEYS]) if config else {}
    settings = {key: value for key, value in written.items() if key in own}
    settings |= {key: value for key, value in given.items() if value or (key, value) == ("label", 0)}
    return validate(ReadOptions, settings, str(config or ""))


def declaration_yaml(declaration: Mapping[str, object]) -> str:
    """`ReadOptions.declaration` as a config file."""
    text = yaml.safe_dump(dict(declaration), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return f"# Words and classes that were inferred come from the flows: check them before you share this.\n{text}"
