"""A record, or all that has been joined to it, as numbers."""

import numpy as np
from numpy.typing import NDArray

CONNECTION = np.dtype(
    [
        # Of each pair, the first is for the way that its latest record went.
        ("start", "f8", 2),  # microseconds since 1970
        ("packets", "f8", 2),
        ("bytes", "f8", 2),  # as the meter counts them
        ("mark", "u8", 2),  # a hash of that way's latest record, by which a copy is known
        ("end", "f8"),
        ("duration", "f8"),
        ("key", "u8"),  # a hash of its two ends and its protocol, the same whichever way it went
        ("row", "i8"),
        ("joined_to", "i8"),  # the row of the later record that took it in, or 0
        ("previous", "i8"),  # the number of the last one before it in its bucket
        ("file", "i4"),
        ("label", "i4"),
        ("ports", "u2", 2),
        ("flags", "u1", 2),  # TCP's, or 0 if they are not known
        ("label_rank", "u1"),
        ("side", "?"),  # which of the key's ends its latest record came from
        ("began_back", "?"),  # whether its first record went the other way
        ("has_ports", "?"),
        ("whole", "?"),  # the meter has paired it
        ("zoned", "?"),
        ("ordered", "?"),  # these two are its format's
        ("rough_times", "?"),
        ("turned", "?"),  # once it is let go: whether the other way is forward
    ],
    align=True,
)
Connections = NDArray[np.void]

STATE = np.dtype([("head", "i8"), ("tail", "i8"), ("two_way", "?")], align=True)
"""The numbers of the oldest record held and of the next to come, and whether the meter has paired any itself."""
