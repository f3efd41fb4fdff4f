"""site.yaml: the site's flows, and the limits on what a coordinator may ask of it."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from fedids.base.config import Paths, Strict, one_of
from fedids.federation.folders import up_to
from fedids.federation.invite import as_yaml
from fedids.federation.keys import SiteName
from fedids.flows.options import ReadOptions
from fedids.models import MODELS

FORMAT = 2
_COMMENTS = {
    "data": "Files or folders of labelled flows. A relative path starts from this folder.",
    "epsilon_limit": "The most privacy that any flow or source-day will ever spend. ledger.json fixes it. null: none.",
    "min_partners": "Above 0, the site trains only under secure aggregation with this many trusted partners.",
    "share_counts": "Whether the coordinator may ask how many held-out flows are right, as benign or attack.",
    "share_decision": "Whether the coordinator learns if the site took a model. Never in a private or masked run.",
    "limits": "The site declines any request that goes past these. max_steps is for one round.",
    "reading": "label_map turns this site's labels into the run's classes, as in {ssh-brute: ssh-patator}.",
    "proxy": "An HTTP proxy, such as http://proxy:3128. None is ever taken from the environment.",
}


class Limits(Strict):
    models: tuple[Annotated[str, one_of(MODELS)], ...] = tuple(MODELS.built_in)
    max_parameters: int = Field(5_000_000, ge=1)
    max_steps: int = Field(1000, ge=1)
    max_batch: int = Field(8192, ge=1)

    @property
    def message_bytes(self) -> int:
        """Room for the largest model's weights and two moments, and for a plan."""
        return (4 + 2 + 2) * self.max_parameters + (1 << 20)


class SiteSettings(Strict):
    format: Annotated[int, up_to(FORMAT)]
    name: SiteName
    data: Paths = Field(min_length=1)
    epsilon_limit: float | None = Field(ge=0.05, le=1000)
    min_partners: int = Field(0, ge=0, lt=1000)
    share_counts: bool = False
    share_decision: bool = False
    limits: Limits = Limits()
    reading: ReadOptions = ReadOptions()
    proxy: str | None = Field(None, pattern=r"^http://([^/@\s]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?$")

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, given: Any) -> Any:
        """Version 1 had two more keys. No site now sends statistics, and a least batch protected nothing."""
        if not isinstance(given, dict) or given.get("format") != 1:
            return given
        given = {key: value for key, value in given.items() if key != "share_statistics"}
        if isinstance(limits := given.get("limits"), dict):
            given["limits"] = {key: value for key, value in limits.items() if key != "min_batch"}
        return given

    def as_commented_yaml(self) -> str:
        document = self.model_dump(mode="json")
        document["reading"] = {"label_map": {}} | self.reading.model_dump(mode="json", exclude_defaults=True)
        return "".join(
            (f"\n# {_COMMENTS[key]}\n" if key in _COMMENTS else "") + as_yaml({key: value})
            for key, value in document.items()
        )
