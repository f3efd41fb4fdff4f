"""YAML files and options, checked against pydantic models."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    WrapValidator,
    model_validator,
)

from fedids.base.errors import UserError

MAX_BYTES = 1 << 20
MAX_DEPTH = 20


class Strict(BaseModel):
    """Settings that can't change, and that refuse an unknown key by suggesting the nearest one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        aliases = [field.alias or name for name, field in cls.model_fields.items()]
        return [*aliases, *cls.model_fields] if cls.model_config.get("validate_by_name") else aliases

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            _refuse_unknown_keys(given, cls.known_keys())
        return given


def word_for(given: Mapping[str, Any], key: str, default: str = "") -> str:
    """A setting that is not yet validated, without the case and spaces that a user may add."""
    return str(given.get(key, default)).strip().lower()


def _refuse_unknown_keys(given: Iterable[object], known: Sequence[str]) -> None:
    for key in given:
        if key not in known:
            nearest = difflib.get_close_matches(str(key).lower(), known, n=1)
            fix = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(sorted(set(known)))}"
            raise ValueError(f"unknown key {key!r}: {fix}")


Checked = TypeVar("Checked", bound=BaseModel)


def validate(model: type[Checked], given: object, source: str) -> Checked:
    """Check `given`, and name its first fault in one line that begins with `source`."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {fault['input']!r:.60}"
        raise UserError(": ".join(part for part in (source, key, message) if part)) from None


class _Loader(yaml.SafeLoader):
    """Refuses what would otherwise pass silently or grow without bound: repeated keys, aliases, deep nesting."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="write the value out in place of the alias", problem_mark=mark)
        if self.depth >= MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} levels deep", problem_mark=mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, keys: Sequence[str] | None = None) -> dict[str, Any]:
    """Read a YAML file of `key: value` lines. If `keys` are given, any other is refused."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of 1 MiB for a YAML file: is it the right file?")
    try:
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not YAML text: save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path}: not valid YAML: {error}.") from None
    if not isinstance(document, dict | None):
        raise UserError(f"{path} is not a YAML file of `key: value` lines: is it the right file?")
    try:
        if document and keys is not None:
            _refuse_unknown_keys(document, keys)
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    return document or {}


def one_of(names: Collection[str]) -> AfterValidator:
    def check(given: str) -> str:
        name = given.strip().lower()
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ValueError(f"{given!r:.60} is not one of {', '.join(names)}: did you mean {nearest!r}?")
        return name

    return AfterValidator(check)


class InMemory:
    """What stands in a path's place for a DataFrame, or for flows that have been read already."""

    def __init__(self, name: str, content: Any) -> None:
        self.name, self.content = name, content

    def __str__(self) -> str:
        return self.name


Input = Path | InMemory


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Path | InMemory) else given


UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Paths = Annotated[tuple[UserPath, ...], BeforeValidator(_listed)]
_Input = Annotated[
    UserPath,
    WrapValidator(lambda given, as_path: given if isinstance(given, InMemory) else as_path(given)),
    PlainSerializer(lambda given, info: str(given) if info.mode_is_json() else given, return_type=object),
]
Inputs = Annotated[tuple[_Input, ...], BeforeValidator(_listed)]


Part = TypeVar("Part", bound=Strict)


class Loadable(Strict):
    """Settings that come from CONFIG and from options."""

    @classmethod
    def load(cls, config: Path | None, options: Mapping[str, Any]) -> Self:
        """Read CONFIG, if there is one, and lay over it the options that were given."""
        written = read_yaml(config) if config else {}
        given = {key: value for key, value in options.items() if value is not None and value != []}
        if config:
            validate(cls, {key: value for key, value in written.items() if key not in given}, str(config))
        return validate(cls, written | given, "")

    def part(self, kind: type[Part]) -> Part:
        """The settings of one of this class's parents, such as `Architecture`."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))

    def changed(self, **changes: Any) -> Self:
        return validate(type(self), self.model_dump(exclude_unset=True) | changes, "")
