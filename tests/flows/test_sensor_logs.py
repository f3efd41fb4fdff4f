"""Zeek's and Suricata's logs as they lie on a sensor: joined, packed, mixed, and left by a crash."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest

from command import refusal
from fedids.flows.io.reader import stream_sources
from fedids.flows.io.sources import MAX_LINE_BYTES, Source
from fedids.flows.options import ReadOptions
from flows.samples import (
    ZEEK_FEATURES,
    cic_rows,
    data,
    error_of,
    eve_alert,
    eve_flow,
    inspected,
    json_lines,
    kdd_rows,
    read,
    stream,
    text,
    write,
    zeek_event,
    zeek_tsv,
)

DNS = {"ts": 1714550400.25, "id.orig_h": "192.0.2.1", "id.resp_p": 53, "proto": "udp", "query": "a.example"}
CONN, LINE = zeek_tsv([zeek_event()]), json_lines([zeek_event()])
PACKERS = [gzip.compress, bz2.compress, lzma.compress, lambda content: pa.compress(content, "zstd", asbytes=True)]
either_form = pytest.mark.parametrize("form", [zeek_tsv, json_lines])


def log_named(path, events):
    return zeek_tsv(events).replace("#path\tconn", f"#path\t{path}")


def rows_of(*arguments):
    return list(csv.DictReader(io.StringIO(data("label", *arguments).stdout)))


@pytest.mark.parametrize("size", [300, 1 << 20])
def test_a_joined_log_is_read_by_each_of_its_headers(size):
    reordered = dict(reversed(zeek_event(id_resp_p=22, duration="NONE", label="x").items()))
    del reordered["id.orig_p"]
    changed = zeek_tsv([reordered, reordered | {"orig_pkts": "x"}]).replace("#path", "#unset_field\tNONE\n#path")
    spaced = CONN.replace("\t", " ").replace("x09", "x20")
    content = (log_named("dns", [DNS]) + CONN + changed + log_named("conn_long", [zeek_event()]) + spaced).encode()
    faults, source = [], Source("log", (content[at : at + size] for at in range(0, len(content), size)))
    parts = list(stream_sources([source], ReadOptions(), on_bad_row=faults.append))
    flows = [flow for part in parts for flow in part.values.tolist()]
    assert flows == [ZEEK_FEATURES, [22, 0, *ZEEK_FEATURES[2:]], ZEEK_FEATURES]
    assert faults == ["log, line 19, column 'orig_pkts': 'x' is not a number"]


@either_form
@pytest.mark.parametrize("odd", [[], [zeek_event(ts="2024-05-01T08:00:00.250000Z")]])
def test_milliseconds_are_the_same_time_in_the_context_and_in_history(tmp_path, form, odd):
    path = write(tmp_path, form([zeek_event(ts=1714550400250), zeek_event(), *odd]))
    flows, _ = stream(path, schema="behaviour")
    assert set(flows.context["time"].to_pylist()) == {"2024-05-01T08:00:00.250000Z"}
    assert set(flows.events["start"]) == {1714550400.25}


@either_form
def test_ip_proto_names_an_unknown_transport(tmp_path, form):
    events = [zeek_event(proto="unknown_transport", id_resp_p=0, ip_proto=n) for n in (47, 89, None)]
    flows, _ = stream(write(tmp_path, form([*events, zeek_event(ip_proto=6)])))
    assert flows.context["protocol"].to_pylist() == ["gre", "89", "unknown_transport", "tcp"]


@either_form
def test_payload_is_at_most_what_was_seen_or_missed(tmp_path, form):
    sizes = [(2**31, 0), (2**31, 1000), (5000, 1000), (2**31, None)]
    flows, _ = stream(write(tmp_path, form([zeek_event(resp_bytes=n, missed_bytes=missed) for n, missed in sizes])))
    assert flows.values[:, 5].tolist() == [4320, 5320, 5000, 4320]


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_file_that_mixes_paths(tmp_path, end):
    events = [DNS | {"_path": "dns"}] * 300 + [zeek_event(_path=path) for path in ("conn", "conn_long", "conn-2")]
    (file,) = inspected(write(tmp_path, json_lines(events) + end))["files"]
    assert (file["flows"], file["set_aside"]["of Zeek's other logs"]) == (2, 301)


@pytest.mark.parametrize(
    "form",
    [log_named, lambda _, events: json_lines(events), lambda path, events: json_lines([events[0] | {"_path": path}])],
)
def test_a_folder_of_zeeks_counts_each_connection_once_and_takes_one_line(tmp_path, caplog, form):
    for path in ("conn", "conn_long", "open_conn", "dns", "http"):
        write(tmp_path, form(path, [zeek_event() if "conn" in path else DNS]), f"{path}.08:00:00-09:00:00.log")
    write(tmp_path, "received termination signal\n", "stderr.log")
    assert stream(tmp_path)[0].values.tolist() == [ZEEK_FEATURES]
    assert caplog.messages == ["Set aside 5 files other than Zeek's conn.log: conn_long, dns, http, open_conn, stderr."]
    assert len(stream(*tmp_path.glob("*conn*"))[0]) == 1
    assert "repeats connections" in error_of(stream, *tmp_path.glob("conn_long*"))


@pytest.mark.parametrize(("tags", "count"), [([10], 1), ([10, 20], 2), (10, 1)])
def test_vlan_tags_are_no_payload(tmp_path, tags, count):
    tagged = eve_flow(vlan=tags)
    tagged["flow"] |= {"bytes_toserver": 638 + 5 * 4 * count, "bytes_toclient": 4404 + 6 * 4 * count}
    flows, _ = stream(write(tmp_path, json_lines([eve_alert(vlan=tags), eve_flow(), tagged])))
    assert flows.values.tolist() == [ZEEK_FEATURES] * 2


def test_alerts_are_matched_by_flow_id_where_both_have_it(tmp_path):
    flows = [eve_flow(flow_id=2**50 + 1), eve_flow(flow_id=2**50), eve_flow(), eve_flow(flow_id=3, src_port=7)]
    alerts = [eve_alert(flow_id=2**50 + 1, src_ip="203.0.113.9"), eve_alert(flow_id=9), eve_alert(src_port=7)]
    path = write(tmp_path, json_lines(flows + alerts))
    rows = rows_of(path, "--alerts", path)
    assert [row["label"] for row in rows] == ["attack", "benign", "attack", "attack"] and "flow_id" not in rows[0]


@pytest.mark.parametrize(("number", "name"), [(47, "GRE"), (89, "OSPFIGP"), (51, "051"), (58, "IPv6-ICMP")])
def test_alerts_are_matched_by_protocol_number(tmp_path, number, name):
    proto = "icmp" if number == 58 else "unknown_transport"
    flows = [zeek_event(proto=proto, ip_proto=number), zeek_event(proto="unknown_transport", ip_proto=50)]
    alerts = write(tmp_path, json_lines([eve_alert(proto=name, src_port=None, dest_port=None)]), "eve.json")
    assert [row["label"] for row in rows_of(write(tmp_path, json_lines(flows)), "--alerts", alerts)] == [
        "attack",
        "benign",
    ]


def test_event_type_alone_does_not_make_a_file_suricatas(tmp_path):
    assert len(stream(write(tmp_path, json_lines([zeek_event(event_type="session")])))[0]) == 1
    assert "`columns`" in error_of(stream, write(tmp_path, json_lines([{"event_type": "session", "port": 1}])))
    assert len(stream(write(tmp_path, json_lines([eve_alert()] * 300 + [eve_flow()])))[0]) == 1


def test_no_flow_is_taken_for_a_comment_or_for_another_event(tmp_path):
    eve = json_lines([eve_flow(event_type=kind) for kind in ("Flow", " flow", "", "flow")])
    zeek = json_lines([zeek_event(_path="Conn"), zeek_event(_path="conn")])
    for content, count in ((eve, 4), (zeek, 2), (zeek_tsv([zeek_event(ts="#N/A")]), 1)):
        assert len(stream(write(tmp_path, content))[0]) == count


@pytest.mark.parametrize("field", ["start", "end"])
def test_a_bad_time_names_its_own_key(tmp_path, field):
    bad = eve_flow(flow=eve_flow()["flow"] | {field: "1900-01-00T00:00:14+0000"})
    assert f"line 2, column 'flow.{field}'" in stream(write(tmp_path, json_lines([eve_flow(), bad])))[1][0]


@pytest.mark.parametrize("pack", PACKERS, ids=["gzip", "bz2", "xz", "zstd"])
def test_compressed_files_may_be_joined_zipped_or_cut_off(tmp_path, pack):
    content = pack(CONN.encode()) * 2
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a", content)
        archive.writestr("b", content)
    assert stream(write(tmp_path, content), tmp_path / "logs.zip")[0].values.tolist() == [ZEEK_FEATURES] * 6
    assert "cut off or damaged" in error_of(stream, write(tmp_path, content[:-12]))
    assert "cut off or damaged" in error_of(stream, write(tmp_path, content[:12] + bytes(20) + content[32:]))


@pytest.mark.parametrize("nuls", [1, 4096, 3 * MAX_LINE_BYTES])
@pytest.mark.parametrize(
    ("log", "row"), [(LINE, LINE), (CONN, CONN.splitlines(keepends=True)[-2])], ids=["json", "tsv"]
)
def test_the_record_after_nuls_is_read(tmp_path, caplog, nuls, log, row):
    gap = "\0" * nuls
    flows = read(
        write(tmp_path, gap + log + gap + row + row[:30] + gap + row + gap), assume_benign=True, schema="basic"
    )
    assert flows.values.tolist() == [ZEEK_FEATURES] * 3
    assert [message.split(", ")[1] for message in caplog.messages] == [
        f"line {log.count(chr(10)) + 2}: skipped a record that NULs cut off."
    ]


@pytest.mark.parametrize("before", [0, 2])
def test_an_overlong_line_is_reported_by_number_and_skipped(tmp_path, caplog, before):
    long = json_lines([{"payload": "A" * 3 * MAX_LINE_BYTES}])
    path = write(tmp_path, LINE * before + long + LINE + "{\n" + long.strip())
    flows, faults = stream(path)
    assert len(flows) == before + 1 and f"line {before + 3}:" in faults[0]
    assert [f"line {n}: skipped" in caplog.text for n in (before + 1, before + 4)] == [True, True]
    assert inspected(path)["files"][0]["set_aside"] == {"unreadable": 1, "over the limit of 4 MiB for a line": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json_lines([eve_alert()] * 2), "2 lines, another type of event. To get flows, add `flow`"),
        (json_lines([DNS | {"_path": "dns"}]), "give Zeek's conn.log"),
        (zeek_tsv([zeek_event(orig_pkts="x")]), "beginning with line 5, column 'orig_pkts'"),
        ("May  1 09:01:00 sensor suricata[77]: " + json_lines([eve_flow()]), "'May  1 09:01:00 sensor suricata[77]:'"),
        (text([*cic_rows(250)[1:], cic_rows()[0]]), "line 251, past the limit of 199 lines"),
        (text([*row, *["x"] * 5000] for row in cic_rows()), "limit of 5,000 columns"),
        (json_lines([eve_alert()]) + '{"a":' * 300 + "1" + "}" * 300, "no flows"),
    ],
    ids=range(7),
)
def test_an_input_with_data_and_no_flow_is_an_error_even_beside_others(tmp_path, content, message):
    path = write(tmp_path, content)
    assert message in error_of(stream, path) and message in error_of(stream, write(tmp_path, CONN, "conn.log"), path)


def test_no_flows_is_exit_2_but_a_quiet_hour_is_not(tmp_path, caplog):
    alerts = write(tmp_path, json_lines([eve_alert()]), "eve.json.1")
    assert "holds no flows" in refusal("data", "inspect", alerts)
    write(tmp_path, json_lines([eve_flow()]), "eve.json")
    assert len(stream(tmp_path)[0]) == 1 and "eve.json.1 holds no flows. Set aside: 1 line" in caplog.text
    for content, followed in ((alerts.read_bytes(), True), (CONN.partition("1714")[0].encode(), False)):
        source = Source("log", iter([content]), followed=followed)
        assert not list(stream_sources([source], ReadOptions(), on_bad_row=pytest.fail))


@pytest.mark.parametrize("schema", [None, "cic", "nsl-kdd"])
def test_advice_on_files_that_share_no_schema_works(tmp_path, schema):
    paths = {"cic": write(tmp_path, text(cic_rows()), "a"), "nsl-kdd": write(tmp_path, text(kdd_rows()), "b")}
    message = error_of(read, *paths.values(), schema=schema)
    advised = message.partition("on it alone, with --schema ")[2].rstrip(".")
    assert message.startswith(str(paths[advised])) and len(read(paths[advised], schema=advised))


def test_a_key_like_no_other_gets_the_list_of_keys(tmp_path):
    rules = write(tmp_path, "rules: [{label: scan, features: 1}]", "rules.yaml")
    assert "the keys are address, end, incident, label," in error_of(
        data, "label", write(tmp_path, CONN), "--rules", rules
    )


@pytest.mark.parametrize(("typed", "name"), [("acce\u0300s", "accès"), ("password\xa0 guessing", "password guessing")])
def test_a_class_may_be_typed_another_way(tmp_path, typed, name):
    rules = write(tmp_path, f"rules: [{{label: {typed}, port: 443}}]", "rules.yaml")
    assert rows_of(write(tmp_path, CONN), "--rules", rules)[0]["attack_type"] == name


@pytest.fixture
def inputs(real_data):
    if not (folder := real_data.parent / "inputs").is_dir():
        pytest.skip("there is no folder of inputs beside FEDIDS_DATA")
    return folder


THREE = {"src_ip": ["10.0.0.1", "10.0.0.2", "10.0.0.3"]}
RIGHT = {
    "pcapng-two-snaplens.pcapng": THREE,
    "linux-cooked-v2.pcap": {"dst_port": ["5000"] * 3, "protocol": ["udp"] * 3},
    "pcap-synack-stored-first.pcap": {"dst_port": ["80"], "fwd_payload_bytes": ["100"], "bwd_payload_bytes": ["900"]},
    "pcap-time-steps-back.pcap": {
        "time": [f"2024-05-01T{time}.000000Z" for time in ("10:00:00", "09:00:00", "09:00:10")],
        "duration_us": ["0", "5000000", "0"],
    },
    "zeek-long-connections": {"fwd_packets": ["30"]},
    "zeek-payload-over-ip-bytes.log": {"bwd_payload_bytes": ["2268"]},
    "zeek-unknown-transport.json": {"protocol": ["gre"]},
    "zeek-millis.json": {"time": [f"2024-05-01T09:00:0{n}.250000Z" for n in range(3)]},
    "zeek-unset.log": {"duration_us": ["1500000", "0"]},
    "eve-vlan.json": {"fwd_payload_bytes": ["0", "0"]},
    **dict.fromkeys(
        ["conn.log.zst", "zeek-mixed-paths.json", "zeek-leading-nuls.json", "eve-3mb-alert.json.gz"], THREE
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_reported_inputs_give_their_right_values(inputs, name):
    rows = rows_of(inputs / name, "--rules", inputs / "rules-any.yaml")
    assert {column: [row[column] for row in rows] for column in RIGHT[name]} == RIGHT[name]


def test_reported_inputs_that_take_options_or_give_a_message(inputs):
    eve, own = inputs / "eve-xff.json", inputs / "own-event-type.json"
    assert [row["label"] for row in rows_of(eve, "--alerts", eve)] == ["attack"] * 2
    for rules in ("rules-nfd.yaml", "rules-nbsp.yaml"):
        rows = rows_of(own, "--columns", inputs / "ecs.yaml", "--rules", inputs / rules)
        assert [row["label"] for row in rows] == ["attack"]
    said = {
        "eve-syslog-prefix.log": "prefix",
        "header-shuffled-down.csv": "199 lines",
        "eve-bad-start.json": "flow.start",
        "netflow-excel-times.csv": "has lost its digits",
    }
    for name, words in said.items():
        assert words in error_of(read, inputs / name)
