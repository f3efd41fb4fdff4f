"""The defaults for training in fewer and longer rounds. This module imports no heavy library."""

from typing import Any

_ROUNDS, _SHORT_STEPS, _LONGEST = 50, 8, 6
_PRIVATE_ROUNDS, _PRIVATE_SHORT_STEPS, _PRIVATE_LONGEST = 100, 2, 2


def long_rounds(asked: int | None, *, private: bool) -> dict[str, Any]:
    """The more rounds are `asked` for, the shorter each is again.

    The momentum leaves sites only as far to go in a long round as in a short one. Under noise it does harm.
    """
    if private:
        times = _times_as_long(asked, _PRIVATE_ROUNDS, _PRIVATE_LONGEST)
        return {"rounds": _PRIVATE_ROUNDS, "local_steps": times * _PRIVATE_SHORT_STEPS}
    if (times := _times_as_long(asked, _ROUNDS, _LONGEST)) == 1:
        return {}
    return {
        "rounds": _ROUNDS,
        "local_steps": times * _SHORT_STEPS,
        "learning_rate": 0.015,
        "server_momentum": 1 - 1 / times,
    }


def _times_as_long(asked: int | None, rounds: int, longest: int) -> int:
    return min(max(longest * rounds // (asked or rounds), 1), longest)
