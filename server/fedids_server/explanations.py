"""What a site's error code means, and its fix. A site's own words are never shown."""

from fedids import __version__
from fedids.messages import Code, Plan

_ASK = "`fedids client status` at the site says more"
_TEXTS: dict[int, str] = {
    Code.MALFORMED: f"it can't read the request: install fedids {__version__} there",
    Code.WRONG_VERSION: f"it runs another version of fedids: install {__version__} there",
    Code.WRONG_SCHEMA: "its flows are not in the {schema} schema: give it other flows, or choose a --schema "
    "that all sites have, such as basic",
    Code.WRONG_CLASSES: "its labels don't fit the run's classes: map them under reading.label_map in its "
    f"site.yaml, or run with --binary; {_ASK}",
    Code.MODEL_NOT_ALLOWED: "its site.yaml does not list {model} in limits.models: choose another --model",
    Code.MODEL_TOO_LARGE: "the model is over limits.max_parameters in its site.yaml: lower width or layers",
    Code.TOO_MANY_STEPS: "the steps are over limits.max_steps in its site.yaml: lower local_steps",
    Code.BATCH_NOT_ALLOWED: "its batch is outside the limits in its site.yaml: set another batch",
    Code.PRIVACY_REQUIRED: "its site.yaml has an epsilon_limit, so it joins only runs with differential privacy: "
    "add --epsilon",
    Code.STATISTICS_NOT_SHARED: "its site.yaml does not share statistics",
    Code.COUNTS_NOT_SHARED: "its site.yaml does not share counts",
    Code.BUDGET_SPENT: "it has reached its privacy limit, so the run goes on without it",
    Code.UNSOUND_BUDGET: "it can't honour this ε and δ: δ must be below 1 / its flows, so lower --delta",
    Code.MASKING_REQUIRED: "its site.yaml has min_partners, so it joins only runs with --secure-aggregation",
    Code.UNTRUSTED_PARTNER: "it has not pinned the key of every other site: run `fedids client trust` there",
    Code.TOO_FEW_PARTNERS: "the round has fewer partners than min_partners in its site.yaml",
    Code.ALREADY_ANSWERED: "it has answered this round before",
    Code.OVERSIZED: "a reply that is far too large",
    Code.UNREADABLE: "a reply that is not a Flower message",
}


def explain(code: int, plan: Plan) -> str:
    text = _TEXTS.get(code, f"it failed; {_ASK}")
    return text.format(schema=plan.blueprint.schema_name, model=plan.blueprint.architecture.model)
