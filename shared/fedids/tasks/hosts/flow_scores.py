"""What a ranker's models make of each flow. Only that is kept until its period comes, and not the flow's features."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.base.devices import cores
from fedids.detection.verdicts import Map, Predictor
from fedids.flows.arrays import Words, to_numpy, words_of
from fedids.flows.behaviour.events import EVENT, MULTICAST, PRIVATE, PUBLIC, Events, addresses_of
from fedids.flows.behaviour.history import History
from fedids.flows.protocols import event_protocols
from fedids.flows.table import Flows
from fedids.models.calibration.destinations import C2
from fedids.tasks.hosts.ranker import Ranker
from fedids.tasks.nodes.sorting import in_order_of_time, records_of
from fedids.tasks.nodes.traffic import Records, TrafficReader, by_first_appearance


def scored_flows(ranker: Ranker, reader: TrafficReader) -> Iterator[Records]:
    """In order of time, and in whole halves of periods. Beside the fields of `Traffic`, a record has these:

    rows              its place in the input
    chances           its probability of being an attack
    additions         from a host model: what it adds to a pool
    scores, flagged   from a behaviour model
    """
    with ThreadPoolExecutor(cores()) as pool:
        chunks = reader.chunks(ranker.behaviour.window if ranker.behaviour else 1)
        batches = in_order_of_time((_scored(ranker, reader, flows, pool.map) for flows in chunks), ranker.period / 2)
        if ranker.behaviour and not reader.reading.behaviour:
            batches = _classified_in_order(ranker.behaviour, batches, reader.addresses, pool.map)
        yield from batches


def _scored(ranker: Ranker, reader: TrafficReader, flows: Flows, each: Map) -> Records:
    traffic = reader.traffic_of(flows)
    columns: dict[str, NDArray[Any]] = vars(traffic) | {"rows": flows.rows, "chances": np.zeros(len(flows), np.float32)}
    if ranker.graph:
        additions, columns["chances"] = ranker.graph.predict_flows(flows.values)
        columns["additions"] = additions.numpy()
    if not ranker.behaviour:
        return records_of(columns)
    columns |= {"scores": np.zeros(len(flows)), "flagged": np.zeros(len(flows), bool)}
    if flows.events is None:
        return records_of(columns | {"events": _anonymous_events(flows, traffic.times)})
    found = ranker.behaviour(flows.values, each, flows.events)
    return _with_verdicts(records_of(columns), found.scores, found.classes > 0)


def _with_verdicts(records: Records, scores: NDArray[np.float64], flagged: NDArray[np.bool_]) -> Records:
    records["scores"], records["flagged"] = scores, flagged
    records["chances"] = np.maximum(records["chances"], scores * flagged, dtype=np.float32)
    return records


def _classified_in_order(
    predictor: Predictor, batches: Iterable[Records], addresses: list[str], each: Map
) -> Iterator[Records]:
    """A host model's flows have no history yet. They are classified without their scopes, which only `c2` needs.

    Renaming hosts changes no score, so each is numbered as it first appears, in a subnet of its own.
    """
    history, numbers, numbered = History(), None, 0
    for records in batches:
        if numbers is None:  # the input has been read by now
            numbers = np.full(len(addresses), -1)
        hosts = by_first_appearance(np.stack([records["sources"], records["targets"]], 1))[0]
        new = hosts[numbers[hosts] < 0]
        numbers[new], numbered = numbered + np.arange(len(new)), numbered + len(new)
        events = records["events"]
        events["source"], events["target"] = numbers[records["sources"]] << 8, numbers[records["targets"]] << 8
        found = predictor(history.advance(events, np.zeros(len(events), bool), np.arange(len(events))), each)
        yield _with_verdicts(records, found.scores, (found.classes > 0) & (found.classes != predictor.names.index(C2)))


def _anonymous_events(flows: Flows, times: NDArray[np.float64]) -> Events:
    """For flows in `basic`, or in `cic`, which starts with the same features. One with no protocol is taken for TCP.

    Of its addresses, only multicast is told.
    """
    assert flows.context is not None
    context = {name: flows.context[name].combine_chunks() for name in ("dst_ip", "protocol", "src_port")}
    events = np.zeros(len(flows), EVENT)
    events["start"] = times
    events["source_scope"] = PRIVATE
    events["target_scope"] = np.where(addresses_of(context["dst_ip"])[1] == MULTICAST, MULTICAST, PUBLIC)
    words, indices = words_of(context["protocol"])
    events["protocol"] = event_protocols(Words([word or "tcp" for word in words], indices))
    events["source_port"] = to_numpy(context["src_port"].fill_null(0), np.int32)
    events["port"], microseconds, *counts = np.nan_to_num(flows.values[:, :6], posinf=0).clip(0, 1e18).T
    events["duration"] = microseconds / 1e6
    events["fwd_packets"], events["bwd_packets"], events["fwd_bytes"], events["bwd_bytes"] = counts
    return events
