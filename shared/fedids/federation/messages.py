"""Everything that crosses the wire: validated settings, arrays of numbers and fixed error codes.

A message holds at most a JSON body, the arrays of a `State` and the bytes of a model file. Nothing is code, and
nothing is unpickled. Each request carries the whole plan, so a site that restarts has nothing to catch up on.

    type            request                        reply
    query.describe  nothing                        Offer, and from a stock SuperNode the site's name
    query.hello     Request                        JoinReply
    train           TrainRequest and a State       Receipt, and an update or its masked form
    evaluate        Request and weights            Counts
    query.finish    Request and the model file     Uptake
    query.end       nothing                        nothing

Weights travel as float32, and Adam's moments as bfloat16. An update holds the change to the weights, as int16
multiples of one `unit`.
"""

import math
from collections.abc import Mapping
from enum import IntEnum
from typing import Annotated, Self, TypeVar

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, RecordDict
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fedids import __version__
from fedids.base.config import Strict
from fedids.federation.keys import SiteName, check_name
from fedids.flows.options import ClassName, ReadOptions, SchemaName
from fedids.models.detector import ModelSpec
from fedids.models.model_file import HoldOut
from fedids.models.privacy_statement import Spending
from fedids.privacy.masking import KeyShare
from fedids.tasks.nodes.detector import NodeSpec
from fedids.training.optimiser import State
from fedids.training.settings import Training
from fedids.training.strategies import STRATEGIES, LocalRule

HELLO, TRAIN, EVALUATE, FINISH = "query.hello", "train", "evaluate", "query.finish"
DESCRIBE, END = "query.describe", "query.end"

MAX_FLOWS = 10**12
_DTYPES = {"weights": "<f4", "moments": "<i2", "change": "<i2", "unit": "<f4", "masked": "<u8"}
_MOST_UNITS = 2**15 - 1


class ErrorCode(IntEnum):
    """Why a site did not do what it was asked. The coordinator learns this number and nothing more."""

    FAILED = 100
    MALFORMED = 101
    WRONG_SCHEMA = 102
    WRONG_CLASSES = 103
    WRONG_VERSION = 104
    MODEL_NOT_ALLOWED = 105
    MODEL_TOO_LARGE = 106
    TOO_MANY_STEPS = 107
    BATCH_NOT_ALLOWED = 108
    PRIVACY_REQUIRED = 109
    COUNTS_NOT_SHARED = 110
    DISK_FAULT = 112
    BUDGET_SPENT = 120
    UNSOUND_BUDGET = 121
    MASKING_REQUIRED = 122
    UNTRUSTED_PARTNER = 123
    TOO_FEW_PARTNERS = 124
    ALREADY_ANSWERED = 125
    TOO_FEW_STEPS = 126
    ROSTER_CHANGED = 127
    NOT_PRIVATE = 128
    OTHER_UNIT = 129
    # The coordinator's gateway gives these two in a site's name.
    OVERSIZED = 198
    UNREADABLE = 199


class Refusal(Exception):
    """Ends an exchange with a code. Any detail stays on this side of the wire."""

    def __init__(self, code: ErrorCode, detail: str = "") -> None:
        super().__init__(detail or code.name)
        self.code = code


class Plan(Strict):
    """What the federation is to train, and how."""

    model_config = ConfigDict(validate_by_name=True)

    version: str = Field(__version__, max_length=40)
    spec: ModelSpec | NodeSpec = Field(alias="blueprint")
    training: Training
    local_rule: LocalRule = LocalRule.SYNCED_ADAM
    """All that a site needs of the strategy, which it therefore needn't have installed."""
    held_out: HoldOut = HoldOut()

    @classmethod
    def of(cls, spec: ModelSpec | NodeSpec, training: Training, held_out: HoldOut | None = None) -> Self:
        rule = STRATEGIES[training.strategy].local_rule
        return cls(spec=spec, training=training, local_rule=rule, held_out=held_out or HoldOut())

    @property
    def flow_spec(self) -> ModelSpec:
        if isinstance(self.spec, NodeSpec):
            raise Refusal(ErrorCode.MALFORMED, "only simulated sites train a model of nodes, and only without privacy.")
        return self.spec


_RunName = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]


class Request(Strict):
    plan: Plan
    run: _RunName = "0"


class _OfRun(BaseModel):
    """Any request, whatever else it holds."""

    run: _RunName = "0"


class TrainRequest(Request):
    round: int = Field(ge=1)
    batch: int = Field(ge=1, le=65_536)
    """This site's flows in each step."""
    roster: tuple[KeyShare, ...] = Field((), max_length=1000)
    """Under secure aggregation, every site of the round."""


class Receipt(Strict):
    spending: Spending | None = None
    """None if the update is not private."""


_Classes = Annotated[tuple[ClassName, ...], AfterValidator(lambda names: ReadOptions(classes=names).classes)]


class Offer(Strict):
    """The schema and classes of a site's kind of file, whichever of those classes its flows hold."""

    schema_name: SchemaName
    classes: _Classes
    basic_classes: _Classes | None = None
    """Its classes in `basic`, if it can fall back on that schema."""


class JoinReply(Strict):
    size: int = Field(ge=1, le=MAX_FLOWS)
    """About how many examples the site trains on, which sets its weight. In a private run it is the declared size."""
    synthetic: bool = False
    affordable_rounds: int | None = Field(None, ge=0)
    """How many more rounds of this plan the site's privacy limit allows, if it has one."""
    key_share: KeyShare | None = None
    min_partners: int = Field(0, ge=0, lt=1000)
    partners: tuple[SiteName, ...] = Field((), max_length=1000)
    """If any, the site masks with exactly these."""


_Count = Annotated[int, Field(ge=0, le=MAX_FLOWS)]


class Counts(Strict):
    confusion: tuple[tuple[_Count, _Count], tuple[_Count, _Count]]
    """Held-out flows [benign or attack, verdict]. No class of attack is told from another."""


class Uptake(Strict):
    taken: bool | None = None
    """Whether the site has made the final model its live one. None if it doesn't say."""


def pack(
    body: Strict | None = None,
    state: State | None = None,
    model: bytes | None = None,
    masked: NDArray[np.uint64] | None = None,
) -> RecordDict:
    content = RecordDict()
    if body is not None:
        content["body"] = ConfigRecord({"json": body.model_dump_json()})
    if state is not None:
        content["state"] = _arrays(weights=state.weights.numpy(), **_moments_of(state))
    if masked is not None:
        content["state"] = _arrays(masked=masked)
    if model is not None:
        content["model"] = ConfigRecord({"safetensors": model})
    return content


def pack_update(receipt: Receipt, update: State, start: State) -> RecordDict:
    change = update.weights - start.weights
    unit = (change.abs().max() / _MOST_UNITS).clamp(min=torch.finfo(torch.float32).tiny)
    content, units = pack(receipt), change.div_(unit).round_().short()
    content["state"] = _arrays(change=units.numpy(), unit=unit.numpy()[None], **_moments_of(update))
    return content


def add_name(reply: Message, name: str) -> None:
    reply.content["site"] = ConfigRecord({"name": name})


def refuse(request: Message, code: ErrorCode) -> Message:
    return Message(Error(code.value, code.name), reply_to=request)


Body = TypeVar("Body", bound=BaseModel)
Record = TypeVar("Record", ArrayRecord, ConfigRecord)


def read_body(message: Message, kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(str(_record(message, "body", ConfigRecord)["json"]))
    except (KeyError, ValueError):
        raise Refusal(ErrorCode.MALFORMED, f"the message holds no valid {kind.__name__}") from None


def read_run(message: Message) -> str:
    return read_body(message, _OfRun).run


def read_name(message: Message) -> str:
    try:
        return check_name(str(_record(message, "site", ConfigRecord)["name"]))
    except (KeyError, ValueError):
        raise Refusal(ErrorCode.MALFORMED, "the message holds no site's name") from None


def read_state(message: Message, size: int, *, moments: bool) -> State:
    """The state in a message, if it is whole, finite and of exactly the expected shape."""
    shapes = {"weights": (size,), "moments": (2, size)} if moments else {"weights": (size,)}
    weights, *rest = _numbers(message, shapes)
    return _finite_state(torch.tensor(weights), *rest)


def read_update(message: Message, start: State) -> State:
    """The state that a site reached from `start`, on the same terms."""
    size = len(start.weights)
    shapes = {"change": (size,), "unit": (1,)} | ({} if start.moments is None else {"moments": (2, size)})
    change, unit, *rest = _numbers(message, shapes)
    return _finite_state(start.weights + torch.tensor(change) * torch.tensor(unit), *rest)


def read_masked(message: Message, length: int) -> NDArray[np.uint64]:
    return _numbers(message, {"masked": (length,)})[0]


def read_model(message: Message) -> bytes:
    content = _record(message, "model", ConfigRecord).get("safetensors")
    if not isinstance(content, bytes):
        raise Refusal(ErrorCode.MALFORMED, "the message holds no model")
    return content


def _record(message: Message, name: str, kind: type[Record]) -> Record:
    """Empty if there is none. Flower's views, such as `array_records`, are reference cycles: through them, the
    messages of hundreds of rounds would stay in memory until a full garbage collection."""
    record = message.content.get(name)
    return record if isinstance(record, kind) else kind()


def _moments_of(state: State) -> dict[str, NDArray]:
    """As their bits, since NumPy has no bfloat16."""
    return {} if state.moments is None else {"moments": state.moments.bfloat16().view(torch.int16).numpy()}


def _finite_state(weights: torch.Tensor, moment_bits: NDArray | None = None) -> State:
    moments = None if moment_bits is None else torch.tensor(moment_bits).view(torch.bfloat16).float()
    if not all(np.isfinite(part.numpy()).all() for part in (weights, moments) if part is not None):
        raise Refusal(ErrorCode.MALFORMED, "numbers that are not finite")
    return State(weights, moments)


def _arrays(**named: NDArray) -> ArrayRecord:
    record = ArrayRecord()
    for name, numbers in named.items():
        kind = np.dtype(_DTYPES[name])
        record[name] = Array(kind.name, numbers.shape, kind.str, numbers.astype(kind, copy=False).tobytes())
    return record


def _numbers(message: Message, shapes: Mapping[str, tuple[int, ...]]) -> list[NDArray]:
    """Bare numbers, not NumPy's format, whose header the sender could make promise any size."""
    record = _record(message, "state", ArrayRecord)
    if set(record) != set(shapes):
        raise Refusal(ErrorCode.MALFORMED, "the wrong arrays")
    for name, shape in shapes.items():
        array, kind = record[name], np.dtype(_DTYPES[name])
        if (array.stype, tuple(array.shape), len(array.data)) != (kind.str, shape, kind.itemsize * math.prod(shape)):
            raise Refusal(ErrorCode.MALFORMED, "an array of the wrong shape")
    return [np.frombuffer(record[name].data, _DTYPES[name]).reshape(shape) for name, shape in shapes.items()]
