"""CIC-IDS2017's features, measured from made-up packets."""

import numpy as np
from numpy.typing import NDArray

MOST_PACKETS = 24
_HEADER = 32

Numbers = NDArray[np.float64]


def measure_packets(
    *, packets: Numbers, forward: NDArray[np.bool_], sizes: Numbers, gaps: Numbers
) -> dict[str, NDArray]:
    """Features by name. Each flow is the first `packets` of its row in the tables [flows, MOST_PACKETS].

    Sizes are payload bytes, and gaps are the microseconds before each packet. Features left out are zero.
    """
    sent = np.arange(MOST_PACKETS) < packets[:, None]
    times = gaps.cumsum(1)
    lengths, pauses = _statistics(sizes, sent), _pauses(times, sent)
    seconds = pauses["Total"] / 1e6
    features: dict[str, NDArray] = {
        "Flow Duration": pauses["Total"],
        "Flow Bytes/s": _rate(lengths["Total"], seconds),
        "Flow Packets/s": _rate(packets, seconds),
        **{f"Flow IAT {name}": value for name, value in pauses.items()},
        **{f"Packet Length {name}": lengths[name] for name in ("Mean", "Std")},
        **{f"{name} Packet Length": lengths[name] for name in ("Min", "Max")},
        "Packet Length Variance": lengths["Std"] ** 2,
        "Average Packet Size": lengths["Mean"],
        "PSH Flag Count": packets > 3,
        "ACK Flag Count": packets > 1,
        "Down/Up Ratio": (sent & ~forward).sum(1) // (sent & forward).sum(1),
        "act_data_pkt_fwd": (sent & forward & (sizes > 0)).sum(1),
        "min_seg_size_forward": np.full(len(packets), _HEADER),
    }
    for way, long_way, own in (("Fwd", "Fwd", sent & forward), ("Bwd", "Backward", sent & ~forward)):
        count, lengths = own.sum(1), _statistics(sizes, own)
        features |= {
            f"Total {long_way} Packets": count,
            f"Total Length of {way} Packets": lengths["Total"],
            **{f"{way} Packet Length {name}": value for name, value in lengths.items()},
            **{f"{way} IAT {name}": value for name, value in _pauses(times, own).items()},
            f"{way} Header Length": _HEADER * count,
            f"{way} Packets/s": _rate(count, seconds),
            f"Avg {way} Segment Size": lengths["Mean"],
            f"Subflow {way} Packets": count,
            f"Subflow {way} Bytes": lengths["Total"],
        }
    return features


def _statistics(values: Numbers, counted: NDArray[np.bool_]) -> dict[str, Numbers]:
    count, total = counted.sum(1), values.sum(1, where=counted)
    mean = total / np.maximum(count, 1)
    variance = np.square(values - mean[:, None]).sum(1, where=counted) / np.maximum(count - 1, 1)
    most = values.max(1, where=counted, initial=0)
    least = np.minimum(values.min(1, where=counted, initial=np.inf), most)
    return {"Total": total, "Mean": mean, "Std": np.sqrt(variance), "Max": most, "Min": least}


def _pauses(times: Numbers, counted: NDArray[np.bool_]) -> dict[str, Numbers]:
    """Statistics of the time from each counted packet to the next."""
    previous = np.maximum.accumulate(np.where(counted, times, -1), axis=1)[:, :-1]
    return _statistics(times[:, 1:] - previous, counted[:, 1:] & (previous >= 0))


def _rate(amount: NDArray, seconds: Numbers) -> Numbers:
    with np.errstate(divide="ignore", invalid="ignore"):
        return amount / seconds
