"""One flow's explanation in words and tables, the same in the terminal and on a page."""

import math
from typing import Any

from fedids.base.text import printable
from fedids.evaluation.explaining.explanation import Driver, Explanation, Prediction
from fedids.reports.summary import Table, decimal


def answer(found: Explanation) -> str:
    flow = found.flow
    named = f"Row {flow.row}" + (f" ({where})" if (where := _where(flow)) else "")
    if found.times_threshold:
        return (
            f"{named} is unknown: it matches no attack that the model knows, but its novelty score is "
            f"{found.times_threshold:.2f} times the most that benign traffic is allowed."
        ) + (f" Its source's behaviour: {found.behaviour.reason}." if found.behaviour else "")
    if found.behaviour:
        return (
            f"{named} is {flow.verdict}: {found.behaviour.reason}. "
            f"Its confidence is {found.confidence:.2%}, and its score {flow.score:.6f}."
        )
    return f"{named} is {flow.verdict}, with confidence {found.confidence:.2%} and score {flow.score:.6f}."


def notes(found: Explanation) -> list[str]:
    said = ["The model was trained on synthetic flows."] if found.synthetic else []
    if found.behaviour and found.behaviour.excused:
        said.append("By its features below it would be c2, but its destination is one of this site's normal ones.")
    if not found.calibrated:
        medians = "medians of nearby flows that it calls benign"
        stand_in = "those of a plain web request with no history" if found.behaviour else medians
        said.append(f"This model has no typical values, so these are {stand_in}.")
    if found.neighbours:
        said.append(f"Without its neighbours, the classifier would score it {found.score_alone:.6f}.")
    elif found.behaviour:
        said.append("Only this flow and its source's earlier ones had a say.")
    elif found.neighbours is None:
        said.append("This model predicts from each flow alone, so no other flow had a say.")
    else:
        said.append("No flow in its window was close enough to be its neighbour.")
    return said


def features_table(found: Explanation) -> Table:
    unknown = found.times_threshold is not None
    rows = [
        [
            driver.feature.name,
            _quantity(driver, driver.value),
            _quantity(driver, driver.typical),
            f"{driver.effect:.0%}" if unknown else f"{driver.effect:+.2f}",
        ]
        for driver in found.drivers
    ]
    effect = "Share of its distance from benign" if unknown else "Adds to log-odds of attack"
    return Table("The features that drove the verdict", ["Feature", "This flow", "Typical benign", effect], rows)


def neighbours_table(found: Explanation) -> Table:
    rows = [
        [
            f"row {each.flow.row} {_where(each.flow)}".strip(),
            each.flow.verdict,
            decimal(each.flow.score),
            decimal(each.attention, 2),
            decimal(each.mask, 2),
        ]
        for each in found.neighbours or ()
    ]
    return Table("The neighbours it attended to", ["Neighbour", "Verdict", "Score", "Attention", "GNNExplainer"], rows)


def earlier_table(found: Explanation) -> Table:
    earlier = found.behaviour.earlier if found.behaviour else []
    if any(each.attention is None for each in earlier):
        return Table("Its source's nearest earlier flows", ["Neighbour"], [[each.description] for each in earlier])
    rows = [[each.description, decimal(each.attention, 2)] for each in earlier]
    return Table("The neighbours it attended to, among its source's earlier flows", ["Neighbour", "Attention"], rows)


def heatmap_table(found: Explanation) -> Table:
    rows = [
        [f"{n}: {part}", *(decimal(weight, 2) for weight in weights)]
        for n, (part, weights) in enumerate(zip(found.parts, found.heatmap, strict=True), 1)
    ]
    header = ["Part", *(f"to {n + 1}" for n in range(len(rows)))]
    return Table(f"Attention among the parts of its {'history' if found.behaviour else 'features'}", header, rows)


def tables(found: Explanation) -> list[Table]:
    every = (features_table(found), earlier_table(found), neighbours_table(found), heatmap_table(found))
    return [table for table in every if table.rows]


def render(found: Explanation) -> str:
    from fedids.reports.page import TEMPLATES

    return TEMPLATES.get_template("explanation.html").render(
        found=found,
        answer=answer(found),
        notes=notes(found),
        features=features_table(found),
        neighbours=neighbours_table(found),
        earlier=earlier_table(found),
        heatmap=heatmap_table(found),
        nodes=_ring(found),
    )


def _ring(found: Explanation) -> list[dict[str, Any]]:
    """The neighbours, placed around the flow."""
    around = found.neighbours or []
    turns = [2 * math.pi * (n + 0.5) / len(around) for n in range(len(around))]
    return [
        {"x": round(-210 * math.cos(turn)), "y": round(-105 * math.sin(turn)), "neighbour": each}
        for turn, each in zip(turns, around, strict=True)
    ]


def _where(flow: Prediction) -> str:
    known = {name: printable(str(value)[:64]) for name, value in flow.context.items() if value not in (None, "")}
    ends = [" port ".join(known[key] for key in (f"{end}_ip", f"{end}_port") if key in known) for end in ("src", "dst")]
    return ", ".join(filter(None, (" to ".join(ends) if "src_ip" in known else "", known.get("time"))))


def _quantity(driver: Driver, value: float) -> str:
    feature = driver.feature
    if feature.kind == "category":
        return feature.vocabulary[int(value)] if 0 <= value < len(feature.vocabulary) else "another word"
    if feature.kind == "code":
        return "none" if value < 0 else f"{value:.0f} {feature.unit}".strip()
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{number} {feature.unit}".strip()
