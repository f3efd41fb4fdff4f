"""What can't be read is named, and never dropped in silence."""

import gzip
import json
import os
import random
import subprocess
import sys
import zipfile
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from command import fedids, refusal
from fedids.base.errors import UserError
from fedids.flows.io import sources
from fedids.flows.io.reader import stream_flows, stream_sources
from fedids.flows.options import ReadOptions
from flows.samples import (
    cic_rows,
    error_of,
    eve_alert,
    eve_flow,
    json_lines,
    read,
    stream,
    text,
    write,
    zeek_event,
    zeek_tsv,
)

CLEAN = text(cic_rows())


def spoiled(cell, column=4):
    rows = cic_rows()
    rows[3][column] = cell
    return text(rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (spoiled("many"), "line 4, column 'Total Length of Fwd Packets': 'many' is not a number"),
        (spoiled(""), "line 4, column 'Total Length of Fwd Packets': it is empty"),
        (spoiled("#N/A", 0), "line 4, column 'Destination Port': '#N/A' is not a number"),
        (spoiled("70000", 0), "line 4, column 'Destination Port': it is not a port"),
        (spoiled('"1,234,567"'), "line 4, column 'Total Length of Fwd Packets': '1,234,567' has thousands"),
        (spoiled("\x1b[2J"), r"'\x1b[2J' is not a number"),
        (spoiled("1,2"), "line 4: it should have 78 cells, but has 79"),
        (spoiled('"5'), "line 4: it should have 78 cells, but has 5 (is a quote left open?)"),
    ],
    ids=range(8),
)
def test_training_stops_at_a_bad_row_and_detection_carries_on(tmp_path, content, message):
    path = write(tmp_path, content)
    assert f"{path}, line 4" in error_of(read, path) and message in error_of(read, path)
    flows, faults = stream(path, path)
    assert flows.rows.tolist() == [1, 2, 4, 5, 6, 7, 8, 10, 11, 12]
    assert len(faults) == 2 and message in faults[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (CLEAN.splitlines()[0], "holds no flows"),
        (gzip.compress(CLEAN.encode())[:-30], "cut off"),
        (b"PK\x03\x04" + bytes(50), "cut off"),
        (b"PAR1" + bytes(50), "cut off"),
        (random.Random(0).randbytes(5000), "binary file"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("9" * (2 * sources.MAX_LINE_BYTES), "over the limit of 4 MiB"),
        (gzip.compress(CLEAN.encode()) + gzip.compress(b"\n" * (1 << 20)) * 1000, "500 times"),
        (json.dumps([zeek_event()], indent=1), "one object a line"),
        (json_lines([eve_flow()]) + '{"a":' * 100_000, "line 2: it is not one whole JSON object"),
        (CLEAN.replace("Idle Max", "Idle"), "lacks the column 'Idle Max'"),
        (text([*row, row[1]] for row in cic_rows()), "two columns named 'Flow Duration'"),
        (CLEAN + text(row[::-1] for row in cic_rows()), "second header"),
        (text(cic_rows()[1:]), "keep the header row"),
    ],
    ids=range(15),
)
def test_a_file_that_cannot_be_read(tmp_path, content, message):
    path = write(tmp_path, content)
    error = error_of(read, path)
    assert str(path) in error and message in error


def test_a_workbook_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "flows.xlsx", "w") as workbook:
        workbook.writestr("[Content_Types].xml", "<Types/>")
    assert "save the flows as CSV" in error_of(read, tmp_path / "flows.xlsx")


def test_the_command_refuses_in_one_line_and_reads_standard_input(tmp_path):
    assert "does not exist" in refusal("data", "inspect", tmp_path / "nothing.csv")
    assert "standard input: CICFlowMeter (CSV), 6 flows" in fedids("data", "inspect", "-", input=CLEAN).stdout


def test_reading_imports_neither_torch_nor_pandas(tmp_path):
    for n, content in enumerate([zeek_tsv([zeek_event()]), json_lines([zeek_event()]), json_lines([eve_flow()])]):
        write(tmp_path, content, str(n))
    script = f"""
import sys, pathlib
from fedids.flows.io.reader import ReadOptions, read_flows
read_flows([pathlib.Path({str(tmp_path)!r})], ReadOptions(assume_benign=True), purpose="train", context=True)
print({{"torch", "pandas"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    size=st.integers(100, 3000),
    bad=st.sets(st.integers(1, 20), max_size=5),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_numbering_does_not_depend_on_where_chunks_end(size, bad, end):
    rows = cic_rows(20)
    for row in bad:
        rows[row] = rows[row][:-3] if row % 2 else ["x", *rows[row][1:]]
    content = text(rows, end=end * 2).encode()
    source = sources.Source("log", (content[at : at + size] for at in range(0, len(content), size)))
    faults = []
    chunks = list(stream_sources([source], ReadOptions(), on_bad_row=faults.append))
    ports = {row: port for chunk in chunks for row, port in zip(chunk.rows, chunk.values[:, 0], strict=True)}
    assert ports == {row: int(rows[row][0]) for row in range(1, 21) if row not in bad}
    assert [fault.split(":")[0].split(",")[1] for fault in faults] == [f" line {2 * n + 1}" for n in sorted(bad)]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    clean=st.sampled_from([CLEAN, zeek_tsv([zeek_event()] * 3), json_lines([eve_flow()] * 3)]),
    edits=st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3) | st.sampled_from(list(b'",\t\n\r#{')))),
)
def test_damage_gives_flows_or_a_message_and_never_a_crash(clean, edits):
    content = bytearray(clean.encode())
    for share, insert in edits:
        at = int(share * len(content))
        content[at : at + 2] = insert if isinstance(insert, bytes) else [insert]
    messages = []
    try:
        source = sources.Source("log", iter([bytes(content)]))
        assert all(len(chunk) for chunk in stream_sources([source], ReadOptions(), on_bad_row=messages.append))
    except UserError as error:
        messages.append(str(error))
    assert all(message.startswith("log") and message.isprintable() for message in messages)


@pytest.mark.parametrize("content", [CLEAN, json_lines([zeek_event()] * 3)], ids=["csv", "json"])
def test_a_flow_comes_out_of_a_pipe_that_stays_open(tmp_path, content):
    os.mkfifo(path := tmp_path / "pipe")
    *lines, last = content.encode().splitlines(keepends=True)
    with path.open("r+b", buffering=0) as pipe:
        chunks = stream_flows([path], ReadOptions(), on_bad_row=pytest.fail)
        pipe.write(b"".join(lines) + last[:20])
        before = next(chunks).rows[-1]
        pipe.write(last[20:])
        assert next(chunks).rows.tolist() == [before + 1]
        chunks.close()


def test_a_stray_carriage_return_does_not_hide_a_blank_line(tmp_path):
    header, *rows = cic_rows()
    rows[3][0] = "70000"
    _, faults = stream(write(tmp_path, text([header]) + text(rows[:1], end="\r") + text([rows[1], [], *rows[2:]])))
    assert "line 6, column 'Destination Port'" in faults[0]


def all_that_is_read(content):
    faults = []
    chunks = stream_sources([sources.Source("log", iter([content]))], ReadOptions(), on_bad_row=faults.append)
    try:
        return [(chunk.values.tobytes(), chunk.rows.tolist(), chunk.context) for chunk in chunks], faults
    except UserError as error:
        return str(error)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    clean=st.sampled_from(
        [
            CLEAN,
            text([f'"{cell}"'.replace(".", ",") for cell in row] for row in cic_rows()),
            zeek_tsv([zeek_event(), zeek_event(duration=None, id_orig_h="::1")] * 3),
            json_lines([zeek_event(), zeek_event(duration=None, id_orig_h=None)] * 3),
            json_lines([eve_flow(), eve_alert(), eve_flow(proto="GRE", dest_port=None)] * 2),
        ]
    ),
    edits=st.lists(st.tuples(st.floats(0.5, 1), st.sampled_from(list(b",\t\n#{}-7e \x96"))), max_size=3),
)
def test_arrow_reads_what_reading_line_by_line_does(clean, edits):
    content = bytearray(clean.encode())
    for share, byte in edits:
        content.insert(int(share * len(content)), byte)
    quickly = all_that_is_read(bytes(content))
    with (
        patch("fedids.flows.io.delimited.Table._parse_clean", return_value=None),
        patch("fedids.flows.io.json_lines._parse_clean", return_value=None),
    ):
        assert quickly == all_that_is_read(bytes(content))


def test_json_objects_that_share_or_span_lines_are_refused(tmp_path):
    line = json.dumps(zeek_event())
    flows, faults = stream(write(tmp_path, "\n".join([line, line + line, line.replace(", ", ",\n", 1), line, ""])))
    assert flows.rows.tolist() == [1, 5] and len(faults) == 3
