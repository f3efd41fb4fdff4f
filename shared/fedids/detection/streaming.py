"""Classifying a stream in order, on every core, in constant memory, and without keeping a live flow waiting."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fedids.base.devices import cores
from fedids.detection.verdicts import Findings, Predictor
from fedids.flows.io.reader import stream_sources
from fedids.flows.io.sources import Source
from fedids.flows.options import ReadOptions
from fedids.flows.table import Flows, concatenate

PATIENCE_SECONDS = 0.4
"""How long a live flow waits for the rest of its window."""
_TICK_SECONDS = 0.05


class Sink(Protocol):
    def add(self, flows: Flows, verdicts: Findings) -> None: ...

    def pause(self, *, quiet: bool) -> None:
        """Called often while input is live. It is `quiet` if no flow is waiting for its verdict."""


class Collector:
    """A sink that keeps each flow's row, class and score."""

    def __init__(self) -> None:
        self._parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]

    def add(self, flows: Flows, verdicts: Findings) -> None:
        self._parts.append((flows.rows, verdicts.classes, verdicts.scores))

    def pause(self, *, quiet: bool) -> None:
        pass

    def columns(self) -> list[NDArray[Any]]:
        return [np.concatenate(column) for column in zip(*self._parts, strict=True)]


class StreamingDetector:
    """Windows are counted from the first flow, so a verdict doesn't depend on how the input was cut into chunks.

    The exception is live input that is slow to fill a window: its flows are classified among those so far.
    """

    def __init__(self, predictor: Predictor, sink: Sink, most_threads: int | None = None) -> None:
        self._predictor, self._sink = predictor, sink
        self._threads = min(cores(), most_threads or cores())
        self._window = predictor.window
        self._pool = ThreadPoolExecutor(self._threads)
        self._jobs: deque[tuple[Flows, int, Future[Findings]]] = deque()
        self._open: Flows | None = None
        """The flows of the window that is not yet full. The first `_predicted` of them have had their verdicts."""
        self._predicted = 0
        self._waiting_since = 0.0
        self._live = False
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._timekeeper = ThreadPoolExecutor(1)
        self._ticking = self._timekeeper.submit(self._keep_time)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Flows that were read before a fault in the input, or an interrupt, still get their verdicts."""
        self._closing.set()
        self._timekeeper.shutdown()
        with self._pool:
            self.flush()

    def watch(self, sources: Iterable[Source], reading: ReadOptions, on_bad_row: Callable[[str], None]) -> None:
        def noting(source: Source) -> Source:
            self._live = source.live
            return source

        skipped = self._predictor.detector.spec.skipped
        for flows in stream_sources(map(noting, sources), reading, on_bad_row=on_bad_row, skipped=skipped):
            self.add(flows)

    def add(self, chunk: Flows) -> None:
        self._check()
        with self._lock:
            fresh = len(self._open or ()) == self._predicted
            flows = concatenate([self._open, chunk]) if self._open else chunk
            self._open = flows
            if whole := len(flows) - len(flows) % self._window:
                self._start(flows.take(slice(whole)))
                self._open, self._predicted = flows.take(slice(whole, None)), 0
            self._deliver(leave=self._threads)
            if whole or fresh:
                self._waiting_since = time.monotonic()

    def expect_more(self) -> None:
        """Say that input is live, where it doesn't come through `watch`."""
        self._live = True

    def _check(self) -> None:
        """Raise whatever went wrong while input was awaited, such as a full disk."""
        if self._ticking.done():
            self._ticking.result()

    def flush(self) -> None:
        """Give every flow so far its verdict, and have it shown."""
        with self.settled():
            pass

    @contextmanager
    def settled(self) -> Iterator[None]:
        """As `flush`, and nothing reaches the sink until the block has ended."""
        self._check()
        with self._lock:
            self._flush()
            self._sink.pause(quiet=True)
            yield

    def use(self, predictor: Predictor) -> None:
        """While `settled`. Windows are counted anew from the next flow."""
        self._predictor, self._window = predictor, predictor.window
        self._open, self._predicted = None, 0

    def _flush(self) -> None:
        if self._open and len(self._open) > self._predicted:
            self._start(self._open)
            self._predicted = len(self._open)
        self._deliver(leave=0)

    def _start(self, flows: Flows) -> None:
        job = self._pool.submit(self._predictor, flows.values, events=flows.events)
        self._jobs.append((flows, self._predicted, job))

    def _deliver(self, leave: int) -> None:
        while self._jobs and (len(self._jobs) > leave or self._jobs[0][2].done()):
            flows, predicted, job = self._jobs.popleft()
            new = flows.take(slice(predicted, None))
            self._sink.add(new, job.result().take(slice(predicted, None)))

    def _keep_time(self) -> None:
        while not self._closing.wait(_TICK_SECONDS):
            with self._lock:
                if not self._live:
                    continue
                quiet = time.monotonic() > self._waiting_since + PATIENCE_SECONDS
                if quiet:
                    self._flush()
                self._deliver(leave=self._threads)
                self._sink.pause(quiet=quiet)
