"""`fedids data label`."""

import csv
from pathlib import Path

import numpy as np
import pytest

from flows.samples import (
    cic_rows,
    data,
    error_of,
    eve_alert,
    eve_flow,
    json_lines,
    names,
    read,
    stream,
    text,
    write,
    zeek_event,
    zeek_tsv,
)

EXERCISE = Path(__file__).parents[2] / "configs/labels/exercise.yaml"
NINE_O_CLOCK = 1714546800


def label(folder, content, *options):
    result = data("label", write(folder, content), *options, "--out", folder / "labelled.csv")
    return folder / "labelled.csv", result.stderr


def test_rules_label_by_address_port_and_period(tmp_path):
    events = [
        zeek_event(id_orig_h="198.51.100.9", ts=NINE_O_CLOCK),
        zeek_event(id_orig_h="198.51.100.9", ts=NINE_O_CLOCK + 1800),
        zeek_event(id_orig_h="2001:0db8:0::7", id_resp_h="192.0.2.22", id_resp_p=22),
        zeek_event(id_orig_h="2001:db8::7", id_resp_h="192.0.2.22"),
        zeek_event(id_resp_h="203.0.113.99"),
        zeek_event(id_orig_h="192.0.2.10", id_resp_h="203.0.113.99"),
    ]
    out, said = label(tmp_path, zeek_tsv(events), "--rules", EXERCISE)
    flows = read(out, schema="basic", classes=["portscan", "ssh-guessing", "bot"])
    assert names(flows) == ["portscan", "benign", "ssh-guessing", "benign", "bot", "benign"]
    assert names(read(out, schema="basic")) == ["attack", "benign"] * 3
    assert names(read(out))[::4] == ["scan", "c2"]
    np.testing.assert_array_equal(flows.values, stream(tmp_path / "flows.csv")[0].values)
    assert "3 benign" in said and "no flow" not in said


def test_a_list_of_networks_that_overlap_or_end_in_zeros(tmp_path):
    networks = ["10.0.0.0/8", "10.1.0.0/16", "12.0.0.0", "192.0.2.128/25", "2001:db8::/32"]
    inside = ["10.0.0.0", "10.1.2.3", "10.255.255.255", "12.0.0.0", "192.0.2.128", "2001:db8::"]
    inside += ["::ffff:10.1.2.3", "2001:DB8:0::1%eth0"]
    outside = ["9.255.255.255", "11.0.0.0", "12.0.0.1", "192.0.2.127", "2001:db9::", "a00::", "printer"]
    outside += ["::ffff:11.0.0.0", "10.0.0.1%"]
    rules = write(tmp_path, f"rules: [{{label: attack, source: {networks}}}]", "rules.yaml")
    out, _ = label(tmp_path, zeek_tsv([zeek_event(id_orig_h=host) for host in inside + outside]), "--rules", rules)
    assert names(read(out)) == ["attack"] * len(inside) + ["benign"] * len(outside)


def test_a_rule_that_matches_nothing_is_pointed_out(tmp_path):
    assert "Rule 2 (portscan) labelled no flow" in label(tmp_path, zeek_tsv([zeek_event()]), "--rules", EXERCISE)[1]


def test_alerts_label_another_sensors_flows_in_either_direction(tmp_path):
    reply = {"src_ip": "192.0.2.2", "src_port": 443, "dest_ip": "192.0.2.1", "dest_port": 40001}
    alerts = write(tmp_path, json_lines([eve_flow(), eve_alert(alert={"severity": 1}), eve_alert(**reply)]), "eve")
    events = [
        zeek_event(),
        zeek_event(id_orig_p=40001),
        zeek_event(id_orig_p=40002),
        zeek_event(ts=NINE_O_CLOCK),
    ]
    out, _ = label(tmp_path, json_lines(events), "--alerts", alerts)
    assert names(read(out)) == ["attack", "attack", "benign", "benign"]
    out, _ = label(tmp_path, json_lines(events), "--alerts", alerts, "--severity", 1)
    assert names(read(out)) == ["attack", "benign", "benign", "benign"]


@pytest.mark.parametrize(
    ("column", "cell", "lacking"), [("Protocol", "6", "source port"), ("Src Port", "9", "protocol")]
)
def test_flows_that_no_alert_could_match_are_not_called_benign(tmp_path, column, cell, lacking):
    header, *rows = cic_rows()
    ends = ["192.0.2.1", "192.0.2.2", "2024-05-01T08:00:01Z", cell]
    content = text([["Src IP", "Dst IP", "Timestamp", column, *header], *(ends + row for row in rows)])
    alerts = write(tmp_path, json_lines([eve_alert()]), "eve")
    assert f"flows with no {lacking}" in error_of(label, tmp_path, content, "--alerts", alerts)
    assert "raise --severity" in error_of(label, tmp_path, content, "--alerts", alerts, "--severity", 1)


def test_local_times_are_not_guessed_and_text_stays_text(tmp_path):
    header, *rows = cic_rows(3)
    ends = [
        ("198.51.100.9", "01/05/2024 09:10"),
        ("198.51.100.9", "05/01/2024 09:10"),
        ("=1+1\x07", "01/05/2024 09:10"),
    ]
    content = text([["Src IP", "Timestamp", *header], *([*end, *row] for end, row in zip(ends, rows, strict=True))])
    options = ["--rules", EXERCISE]
    assert "--time-format" in error_of(label, tmp_path, content, *options)
    assert "'%d/%m/%Y %I:%M:%S %p'" in error_of(label, tmp_path, content.replace("09:10", "09:10:00 AM"), *options)
    options += ["--time-format", "%d/%m/%Y %H:%M"]
    assert "--timezone" in error_of(label, tmp_path, content, *options)
    assert not (tmp_path / "labelled.csv").exists()

    options += ["--timezone", "Europe/Paris"]
    for changed_over in ("27/10/2024 02:30", "31/03/2024 02:30"):
        assert "twice or never" in error_of(
            label, tmp_path, content.replace("05/01/2024 09:10", changed_over), *options
        )

    out, _ = label(tmp_path, content, *options)
    assert names(read(out)) == ["portscan", "benign", "benign"]
    np.testing.assert_array_equal(read(out).values, read(tmp_path / "flows.csv").values)
    assert list(csv.DictReader(out.read_text().splitlines()))[2]["src_ip"] == "'=1+1?"


@pytest.mark.parametrize("in_config", [False, True])
def test_the_form_of_times_holds_for_reading_and_for_periods_alike(tmp_path, in_config):
    columns = "{dst_port: p, fwd_packets: a, bwd_packets: b, fwd_bytes: c, bwd_bytes: d, bytes_count: payload, "
    columns += "src_ip: s, dst_ip: t, time: from, end: to}"
    form = "%d/%m/%Y %H:%M"
    config = write(tmp_path, f"columns: {columns}\n" + (f"time_format: '{form}'" if in_config else ""), "run.yaml")
    rows = [
        ["80", "1", "1", "9", "9", "198.51.100.9", "10.0.0.5", f"{day} 09:10", f"{day} 09:11"]
        for day in ("01/05/2024", "05/01/2024")
    ]
    options = ["--rules", EXERCISE, "--config", config, "--timezone", "Europe/Paris"]
    options += [] if in_config else ["--time-format", form]
    out, _ = label(tmp_path, text([["p", "a", "b", "c", "d", "s", "t", "from", "to"], *rows]), *options)
    flows = read(out, schema="basic")
    assert names(flows) == ["attack", "benign"]
    assert flows.values[:, 1].tolist() == [60e6, 60e6]


def test_the_config_of_a_behaviour_run_labels_as_any_other(tmp_path):
    log, config = zeek_tsv([zeek_event()]), write(tmp_path, "schema: behaviour", "run.yaml")
    plain = label(tmp_path, log, "--rules", EXERCISE)[0].read_text()
    assert label(tmp_path, log, "--rules", EXERCISE, "--config", config)[0].read_text() == plain


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("", "has no rules"),
        ("{label: bot}", "rule 1: name a source"),
        ("{label: bot, source: 10.0.0.300}", "10.0.0.300"),
        ("{label: bot, start: 10:15}", "give the date too"),
        ("{label: bot, sorce: 10.0.0.1}", "did you mean 'source'"),
    ],
)
def test_a_mistaken_rule(tmp_path, rule, message):
    rules = write(tmp_path, f"rules: [{rule}]", "rules.yaml")
    assert message in error_of(label, tmp_path, zeek_tsv([zeek_event()]), "--rules", rules)


def test_other_mistakes(tmp_path):
    eve = write(tmp_path, json_lines([eve_flow()]), "eve.json")
    assert "no addresses" in error_of(label, tmp_path, text(cic_rows()), "--rules", EXERCISE)
    assert "no alerts" in error_of(data, "label", eve, "--alerts", eve)
    assert "either --alerts" in error_of(data, "label", eve)
    assert "one of the inputs" in error_of(data, "label", eve, "--rules", EXERCISE, "--out", eve)
