"""`fedids.load`, and what a trained model does."""

import io
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedids.api.flows import Data, PathLike, inputs_of, optional_path, options_for, paths_of
from fedids.base.devices import borrowed_process, choose_device
from fedids.base.errors import UserError, as_user_errors
from fedids.base.files import short_digest, write_atomically
from fedids.detection.budgets import predictor_within, require_share
from fedids.detection.streaming import Collector, Sink, StreamingDetector
from fedids.detection.verdicts import Predictor
from fedids.flows.io.pairing.joins import Joins
from fedids.flows.io.pairing.waiting import OnJoin
from fedids.flows.io.reader import read_flows, stop_at, stream_flows
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.models.model_file import TrainedModel, load_model, model_path

if TYPE_CHECKING:
    import pandas as pd

    from fedids.detection.alerts import Style
    from fedids.detection.flagged_channels import FlaggedChannel
    from fedids.evaluation.assessment import Assessment
    from fedids.evaluation.explaining.explanation import Explanation

log = logging.getLogger(__name__)


class Model:
    """A trained detector, from `fedids.load` or a run's `model`.

    Every method that takes `data` takes what `fedids.read` does, and its `config` and read options too. The two
    budgets are shares of benign flows: those that may be called `unknown`, which is 0.001 unless given (0 in
    `behaviour`), and those that may be called attacks. Without the second, a flow is an attack when that is the more
    likely, or past the threshold that `calibrate` set for a site.
    """

    def __init__(
        self, trained: TrainedModel, path: Path | None = None, channels: "Sequence[FlaggedChannel]" = ()
    ) -> None:
        self.trained, self._path = trained, path
        self._name = short_digest(path.read_bytes()) if path else None  # now, since the file may be replaced
        self.channels = channels
        """Straight after `calibrate`, in `behaviour`: those that looked like `c2`, and whether each is `normal`."""
        self._predictors: dict[tuple[float | None, float | None], Predictor] = {}

    def __repr__(self) -> str:
        return f"<fedids.Model {self.trained.card.spec.architecture.model} for the {self.schema} schema>"

    @property
    def schema(self) -> str:
        return self.trained.card.spec.schema_name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.trained.card.spec.classes

    @property
    def epsilon(self) -> float | None:
        """Of the weights, or None if they are not private."""
        return self.trained.card.privacy.epsilon

    def predict(
        self,
        data: Data,
        *,
        unknown_budget: float | None = None,
        false_positive_budget: float | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """Each flow's `verdict` and `score`, as `fedids detect --all` gives them, in order and on a DataFrame's index.

        A verdict is a class or `unknown`, and the score is the probability of any attack. In a DataFrame of one-way
        records, each has its flow's.
        """
        import pandas as pd

        joins, collector = Joins(), Collector()
        with self._reading(data, options) as reading:
            predictor = self._predictor(unknown_budget, false_positive_budget)
            self._classify(data, reading, predictor, collector, joins.add)
        rows, classes, scores = collector.columns()
        verdicts = pd.Index(predictor.names).take(classes)
        found = pd.DataFrame({"verdict": verdicts, "score": scores})
        if not isinstance(data, pd.DataFrame):
            return found
        return found.set_axis(rows).reindex(joins.rows_of_flows(len(data))).set_axis(data.index)

    def evaluate(
        self,
        data: Data,
        *,
        noise: bool = False,
        attack_share: float = 0.01,
        unknown_budget: float | None = None,
        false_positive_budget: float | None = None,
        **options: Any,
    ) -> "Assessment":
        """Its metrics on labelled flows, as `fedids evaluate --json` prints them.

        `noise` adds its recall on disturbed attacks. Precision is given as if `attack_share` of flows were attacks.
        """
        from fedids.evaluation.assessment import assess
        from fedids.evaluation.robustness import disturb

        require_share(attack_share)
        with self._reading(data, options) as reading:
            predictor = self._predictor(unknown_budget, false_positive_budget)
            flows = read_flows(inputs_of(data), reading, purpose="evaluate")
            metrics = assess(predictor, flows, attack_share)
            if noise:
                metrics["robustness"] = disturb(self.trained.detector, flows, predictor.thresholds.attack)
        metrics["synthetic"] = self.trained.card.synthetic
        return metrics

    def explain(
        self,
        data: Data,
        row: int,
        *,
        unknown_budget: float | None = None,
        false_positive_budget: float | None = None,
        **options: Any,
    ) -> "Explanation":
        """Why one flow got its verdict. Rows count from 1, as in `fedids detect`."""
        from fedids.evaluation.explaining.explanation import explain

        with self._reading(data, options) as reading:
            flows = stream_flows(inputs_of(data), reading, on_bad_row=lambda fault: None)
            return explain(self.trained, self._predictor(unknown_budget, false_positive_budget), flows, row)

    def calibrate(
        self,
        data: Data,
        *,
        refit: bool = False,
        rules: PathLike | None = None,
        timezone: str | None = None,
        **options: Any,
    ) -> "Model":
        """A copy whose thresholds are set on your own traffic.

        A `behaviour` model learns the site's normal destinations too, and leaves out unlabelled flows that look like
        attacks. `rules` is a file of `fedids data label`'s, with `timezone` for its times, and labels only the flows
        that it matches. In any other schema, every unlabelled flow counts as benign.

        With `refit`, or if the model has none, the novelty score is learned from these flows too.
        """
        from fedids.detection.calibration import recalibrated
        from fedids.detection.flagged_channels import flagged_channels
        from fedids.flows.labelling.partial import read_partly_labelled
        from fedids.flows.labelling.rules import Rules

        with self._reading(data, options | {"assume_benign": True}) as reading:
            if not reading.behaviour:
                if rules:
                    raise UserError("--rules is for a behaviour model: label these flows with `fedids data label`.")
                flows = read_flows(inputs_of(data), reading, purpose="evaluate")
                return Model(recalibrated(self.trained, flows, refit=refit))
            given = Rules(Path(rules).expanduser(), Clock(timezone, reading.time_format)) if rules else None
            flows = read_partly_labelled(inputs_of(data), reading, given)
            for doubt in given.doubts() if given else ():
                log.warning("%s", doubt)
            fitted = recalibrated(self.trained, flows, refit=refit)
            return Model(fitted, channels=flagged_channels(predictor_within(fitted), flows))

    def export(self) -> "Model":
        """A copy without the summaries of anybody's flows, to hand on. It has no novelty score."""
        return Model(self.trained.without_summaries())

    def save(self, path: PathLike) -> None:
        """Write the model file, whole or not at all. One that holds summaries of flows gets mode 600."""
        with as_user_errors():
            write_atomically(Path(path).expanduser(), self.trained.to_bytes(), mode=self.trained.file_mode)

    def detect(
        self,
        paths: PathLike | Sequence[PathLike],
        out: PathLike | None,
        *,
        format: str = "table",
        every: bool = False,
        follow: bool = False,
        state: PathLike | None = None,
        metrics_file: PathLike | None = None,
        metrics_address: str | None = None,
        timezone: str | None = None,
        home: str | Sequence[str] | None = None,
        suppress: PathLike | None = None,
        unknown_budget: float | None = None,
        false_positive_budget: float | None = None,
        **options: Any,
    ) -> str:
        """Write alerts to `out`, or to standard output if that is None, in constant memory. Returns their summary.

        The arguments are `fedids detect`'s, with `every` for `--all`.
        """
        from fedids.detection.alerts import Alerts, destination, detect_in

        for option, given in (("state", state), ("metrics-file", metrics_file), ("metrics-address", metrics_address)):
            if given and not follow:
                raise UserError(f"--{option} is for --follow: add that, or leave this out.")
        if follow and format == "html":
            raise UserError("A page is written once: leave out --follow, or use --format incidents.")
        files = paths_of(paths)
        out, state, metrics_file = map(optional_path, (out, state, metrics_file))
        inputs = (self._path, options.get("config"), options.get("columns"), suppress)
        others = [Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike)]
        with self._reading(paths, options) as reading:
            predictor = self._predictor(unknown_budget, false_positive_budget)
            style = self._style(format, every, Clock(timezone, reading.time_format), home, suppress)
            if follow:
                from fedids.detection.following import follower
                from fedids.detection.following.bookmark import bookmarked
                from fedids.detection.following.metrics import Metrics
                from fedids.detection.following.reloading import LiveModel, Reloader

                followed = follower.followable(files)
                metrics = Metrics(metrics_file, metrics_address, apart_from=[followed, out, state, *others])
                models = Reloader(
                    self._path,
                    LiveModel(self.trained, predictor, style.model),
                    lambda new: Model(new)._predictor(unknown_budget, false_positive_budget),
                )
                with bookmarked(followed, out, state, others) as bookmark, metrics:
                    alerts = Alerts(
                        self.trained, predictor, style, bookmark.output, followed=True, continued=bookmark.continued
                    )
                    follower.follow(followed, reading, alerts, bookmark, models, metrics)
            else:
                with destination(out, files, others) as file:
                    alerts = Alerts(self.trained, predictor, style, file)
                    detect_in(files, reading, alerts)
        return alerts.summary()

    def incidents(
        self,
        data: Data,
        *,
        home: str | Sequence[str] | None = None,
        suppress: PathLike | None = None,
        timezone: str | None = None,
        unknown_budget: float | None = None,
        false_positive_budget: float | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """A row for each incident, in order of rank, with the fields of `fedids detect --format incidents`.

        `home` names your own networks besides the private ones, and `suppress` is a file of rules.
        """
        import pandas as pd

        from fedids.detection.alerts import Alerts
        from fedids.detection.incidents.report import Report

        with self._reading(data, options) as reading:
            predictor, lines = self._predictor(unknown_budget, false_positive_budget), io.BytesIO()
            style = self._style("incidents", False, Clock(timezone, reading.time_format), home, suppress)
            with Alerts(self.trained, predictor, style, lines) as alerts:
                self._classify(data, reading, predictor, alerts)
        reports = sorted(map(Report.model_validate_json, lines.getvalue().splitlines()), key=lambda each: each.rank)
        frame = pd.DataFrame([report.model_dump() for report in reports], columns=list(Report.model_fields))
        for column in ("first_seen", "last_seen"):
            zoned = any(datetime.fromisoformat(time).tzinfo for time in frame[column].dropna())
            frame[column] = pd.to_datetime(frame[column], format="ISO8601", utc=zoned)
        return frame.drop(columns="update")

    def _classify(
        self, data: Data, reading: ReadOptions, predictor: Predictor, sink: Sink, on_join: OnJoin | None = None
    ) -> None:
        skipped = self.trained.card.spec.skipped
        with StreamingDetector(predictor, sink) as stream:
            for flows in stream_flows(inputs_of(data), reading, on_bad_row=stop_at, on_join=on_join, skipped=skipped):
                stream.add(flows)

    def _style(
        self, format: str, every: bool, clock: Clock, home: str | Sequence[str] | None, suppress: PathLike | None
    ) -> "Style":
        from fedids.detection.alerts import Style, home_networks

        name = self._name or short_digest(self.trained.to_bytes())
        style = Style(format, every, clock, name, home_networks(home), optional_path(suppress))
        if format != "html":
            return style
        from fedids.reports.incidents import render

        return replace(style, page=render)

    @contextmanager
    def _reading(self, data: Data, options: dict[str, Any]) -> Iterator[ReadOptions]:
        given = {key: value for key, value in options.items() if key != "config"}
        with as_user_errors(), borrowed_process():
            yield self.trained.card.spec.reading(options_for(data, options.get("config"), given))

    def _predictor(self, unknown: float | None, false_positives: float | None) -> Predictor:
        if (budgets := (unknown, false_positives)) not in self._predictors:
            self._predictors[budgets] = predictor_within(self.trained, unknown=unknown, false_positives=false_positives)
            if len(self._predictors) == 1:
                self._warn_of_flaws()
        return self._predictors[budgets]

    def _warn_of_flaws(self) -> None:
        if self.trained.card.synthetic:
            log.warning("This model was trained on synthetic flows: don't trust it on real ones.")
        if self.trained.card.flaw:
            log.warning("This model %s: its classes of attack say nothing.", self.trained.card.flaw)


def load(path: PathLike, *, device: Literal["auto", "cpu", "cuda"] = "auto") -> Model:
    """Open a `model.safetensors`, or `"starter"`. Nothing in it is run or unpickled.

    Raises:
        UserError: If the file is missing or damaged, or is of a plug-in model that is not installed.
    """
    with as_user_errors(), borrowed_process():
        file, chosen = model_path(Path(path).expanduser()), choose_device(device)
        trained = load_model(file)
        trained.detector.to(chosen)
    return Model(trained, file)
