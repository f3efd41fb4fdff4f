"""The tables of docs/measurements/papers.md, from the rows in the cache. Its text is in papers.md.jinja."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
import numpy as np
from papers_claims import ACCURACY_AND_F1, BILSTM, KNN, KNN_CLASS_F1, KNN_CLASSES, LSTM_DNN, TABLES
from papers_rows import Row, is_measured, load

from fedids.evaluation.metrics import Metrics, confusion_metrics, count_confusion
from fedids.evaluation.significance import mcnemar
from fedids.flows.schema import BINARY_CLASSES
from fedids.models import MODELS
from fedids_sim.baselines import BASELINES

LEVEL = 0.05
NOT_RUN = "not run"
DEFAULTS = ("centralised", "federated")
DATA_NAMES = {("cic", "held_out"): "CIC sample", ("nsl-kdd", "held_out"): "NSL-KDD, held out"}
DATA_NAMES |= {("nsl-kdd", "official"): "KDDTest+"}
FOUR_CLASSES = ("benign", "dos", "probe", "r2l")
PARTS = {
    "graph": ("gat", "mlp"),
    "BiLSTM": ("cnn-bilstm-no-attention", "cnn"),
    "attention": ("cnn-bilstm", "cnn-bilstm-no-attention"),
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> str:
    """A table whose first `words` columns are aligned left."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


class Page:
    def __init__(self, cache: Path) -> None:
        self.cache = cache

    def metrics(self, data: str, way: str, model: str, test: str = "held_out", classes: Sequence[str] = ()) -> Metrics:
        """With fewer `classes` than the row has, the last of them takes the rest."""
        judged, _ = load(Row(data, way, model), self.cache, test)
        names = tuple(classes or judged.classes)
        labels, predicted = (np.minimum(each, len(names) - 1) for each in (judged.labels, judged.verdicts.classes))
        return confusion_metrics(count_confusion(labels, predicted, len(names)), names)

    def test(self, data: str, test: str, first: tuple[str, str], second: tuple[str, str]) -> dict:
        """McNemar's test between two rows, each given as its way and its model."""
        pair = [load(Row(data, *row), self.cache, test)[0] for row in (first, second)]
        assert np.array_equal(pair[0].labels, pair[1].labels), "the rows were scored on different flows"
        return mcnemar(*(judged.labels != judged.verdicts.classes for judged in pair))

    def course(self, data: str, paper: str, model: str) -> dict:
        return load(Row(data, paper, model), self.cache)[1]

    def claims(self, data: str, paper: str, test: str = "held_out") -> str:
        classes, rows = {KNN: BINARY_CLASSES, BILSTM: FOUR_CLASSES, LSTM_DNN: ()}[paper], []
        for model, claim in ACCURACY_AND_F1[paper].items():
            own = "cic-binary" if paper == KNN else data
            cells = [NOT_RUN]
            if self._has(own, paper, model):
                cells = [self._both(self.metrics(own, paper, model, test, classes))]
            cells += [self._both(self.metrics(data, way, model, test, classes)) for way in _ways(paper, model)[1:]]
            rows.append([model, "{} / {}".format(*claim) if claim else "", *cells, "", ""][:5])
        return markdown(["model", "claim", "its recipe", "ours, centralised", "ours, federated"], rows)

    def class_f1(self) -> str:
        supports, rows = self.metrics("cic", KNN, "gat")["per_class"], []
        for model, claims in KNN_CLASS_F1.items():
            rows.append([model, "claim", *claims, ""])
            for way in _ways(KNN, model):
                if not self._has("cic", way, model):
                    rows.append(["", "its recipe", *[""] * len(KNN_CLASSES), NOT_RUN])
                    continue
                metrics = self.metrics("cic", way, model)
                title = "its recipe" if way == KNN else f"ours, {way}"
                f1 = (f"{100 * metrics['per_class'][name]['f1']:.1f}" for name in KNN_CLASSES)
                rows.append(["", title, *f1, f"{metrics['errors']:,}"])
        header = ["model", "", *(f"{name} ({supports[name]['support']})" for name in KNN_CLASSES), "errors"]
        return markdown(header, rows, 2)

    def classes_below_the_claim(self, way: str, least_flows: int = 100) -> list[str]:
        ours = self.metrics("cic", way, "gat")["per_class"]
        claims = zip(KNN_CLASSES, KNN_CLASS_F1["gat"], strict=True)
        return [name for name, f1 in claims if ours[name]["support"] >= least_flows and 100 * ours[name]["f1"] < f1]

    def federated(self) -> str:
        rows = []
        for model in MODELS:
            each = (self.metrics(data, "federated", model, test) for data, test in DATA_NAMES)
            rows.append([model, *(f"{metrics['accuracy']:.2%} ({metrics['errors']:,})" for metrics in each)])
        return markdown(["model", *DATA_NAMES.values()], rows)

    def ablation(self, part: str) -> list[dict]:
        """Each comparison of a model that has this part with one that lacks it."""
        found = []
        for (data, test), name in DATA_NAMES.items():
            ways = ["federated"] if data == "cic" or part == "graph" else ["federated", "centralised", BILSTM]
            for way in (way for way in ways if all(self._has(data, way, model) for model in PARTS[part])):
                result = self.test(data, test, *((way, model) for model in PARTS[part]))
                found.append(result | {"flows": name, "way": way, "official": test == "official"})
        return [each | {"finding": _finding(each)} for each in found]

    def ablations(self) -> str:
        rows = [
            [
                part,
                each["flows"],
                "its recipe" if each["way"] == BILSTM else each["way"],
                each["finding"],
                each["only_first_wrong"],
                each["only_second_wrong"],
                f"{each['p']:.2g}",
            ]
            for part in PARTS
            for each in self.ablation(part)
        ]
        return markdown(["part", "flows", "training", "finding", "wrong only with", "wrong only without", "p"], rows, 4)

    def courses(self) -> str:
        return markdown(
            ["recipe", "model", "ended", "epochs", "of", "best", "validation loss, last 3 epochs", "CPU s"],
            self._courses(),
            3,
        )

    def _courses(self) -> Iterator[list[object]]:
        for data, paper in TABLES:
            for model in (
                model for model in ACCURACY_AND_F1[paper] if model in MODELS and self._has(data, paper, model)
            ):
                course = self.course(data, paper, model)
                ended = "by its early stopping" if course["stopped_early"] else "at its last epoch"
                yield [
                    paper + ", binary" * (data == "cic-binary"),
                    model,
                    ended,
                    *(course[key] for key in ("epochs", "paper_epochs", "best_epoch")),
                    ", ".join(f"{loss:.3f}" for loss in course["validation_loss"][-3:]),
                    round(course["cpu_seconds"]),
                ]

    def _has(self, data: str, way: str, model: str) -> bool:
        return is_measured(Row(data, way, model), self.cache)

    @staticmethod
    def _both(metrics: Metrics) -> str:
        return f"{100 * metrics['accuracy']:.2f} / {100 * metrics['macro_f1']:.1f}"


def _ways(paper: str, model: str) -> tuple[str, ...]:
    return (paper,) if model in BASELINES else (paper, *DEFAULTS)


def _finding(result: dict) -> str:
    if result["p"] >= LEVEL:
        return "no difference"
    return "helps" if result["only_first_wrong"] < result["only_second_wrong"] else "hurts"


def render(cache: Path) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    papers = {"KNN": KNN, "BILSTM": BILSTM, "LSTM_DNN": LSTM_DNN}
    return templates.get_template("papers.md.jinja").render(page=Page(cache), PARTS=PARTS, **papers)
