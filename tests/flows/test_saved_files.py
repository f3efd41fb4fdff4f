"""A file as people really save it gives the flows of the clean one."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.samples import CIC_NAMES, KDD_NAMES, RATE, cic_rows, error_of, kdd_rows, names, read, text, write

ROWS = cic_rows()
HEADER, *BODY = ROWS
CLEAN = text(ROWS)
VALUES = np.array([row[:-1] for row in BODY], float).astype(np.float32)
LABELS = ["benign", "dos-hulk", "web-attack"] * 2


def cells(change):
    return [HEADER, *([*map(change, row[:-1]), row[-1]] for row in BODY)]


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def parquet(**options):
    return pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, **options).to_parquet()


COMMAS = cells(lambda cell: cell.replace(".", ","))
SAVED = {
    "clean": CLEAN,
    "padded": text(ROWS, " , "),
    "lower case": CLEAN.lower(),
    "snake case": text([[name.lower().replace(" ", "_") for name in HEADER], *BODY]),
    "reordered": text(row[::-1] for row in ROWS),
    "extra column": text([*row, "notes"] for row in ROWS),
    "note of two lines": text([[*HEADER, "notes"], *([*row, '"seen,\nagain"'] for row in BODY)]),
    "index column": text([str(n - 1) if n else "", *row] for n, row in enumerate(ROWS)),
    "repeated Fwd Header Length": text([*row, row[CIC_NAMES.index("Fwd Header Length")]] for row in ROWS),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": text(ROWS, end="\r\n"),
    "CR": text(ROWS, end="\r"),
    "no last line end": CLEAN.rstrip(),
    "repeated header": text(ROWS[:3]) + "\ufeff" + text([HEADER, *ROWS[3:]]),
    "header sorted into the rows": text([*BODY[:2], HEADER, *BODY[2:]]),
    "blank rows": text([HEADER, [], *BODY[:2], [""] * len(HEADER), *BODY[2:], [" "]]),
    "title": "Flows of May, by sensor\n\n" + CLEAN,
    "trailing commas": text([HEADER]) + text(BODY, end=",\n"),
    "semicolons": "sep=;\n" + text(ROWS, ";"),
    "tabs": text(ROWS, "\t"),
    "decimal commas": text(COMMAS, ";"),
    "quoted decimal commas": text([f'"{cell}"' for cell in row] for row in COMMAS),
    "quoted": text([f'"{cell}"' for cell in row] for row in ROWS),
    "80.0 for a port": text(cells(lambda cell: str(float(cell)))),
    "empty rate": CLEAN.replace("NaN", ""),
    "the byte 0x96": CLEAN.encode().replace(b" - ", b" \x96 "),
    "replacement character": CLEAN.replace(" - ", " \ufffd "),
    "replacement character read as Latin-1": CLEAN.replace(" - ", " ï¿½ "),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip of days": zipped(
        {"d/2.csv": text([HEADER, *BODY[3:]]), "d/1.csv": text(ROWS[:4]), "__MACOSX/d/._1.csv": b"\0"}
    ),
    "Parquet": parquet(),
    "Parquet of text": parquet(dtype=str),
    "Parquet in a zip": zipped({"flows.parquet": parquet()}),
}


@pytest.mark.parametrize("way", SAVED)
def test_cic(tmp_path, way):
    flows = read(write(tmp_path, SAVED[way]))
    np.testing.assert_array_equal(flows.values, VALUES)
    assert names(flows) == LABELS
    assert flows.rows.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_folder_is_read_in_order_and_other_files_are_named(tmp_path, caplog):
    write(tmp_path, text(ROWS[:3]), "1.csv")
    write(tmp_path, gzip.compress(text([HEADER, *BODY[2:]]).encode()), "2.csv.gz")
    write(tmp_path, "About these files\n", "README")
    flows = read(tmp_path)
    np.testing.assert_array_equal(flows.values, VALUES)
    assert flows.origins.tolist() == [0, 0, 1, 1, 1, 1]
    assert flows.files == (str(tmp_path / "1.csv"), str(tmp_path / "2.csv.gz"))
    assert "README" in caplog.text


def test_a_comma_that_could_be_either_is_refused_unless_the_file_shows_which(tmp_path):
    rows = cells(lambda cell: cell.split(".")[0])
    rows[1][RATE] = "1,234"
    assert "decimal comma" in error_of(read, write(tmp_path, text(rows, ";")))
    rows[4][RATE] = "0,5"
    assert read(write(tmp_path, text(rows, ";"))).values[0, RATE] == np.float32(1.234)


KDD = kdd_rows()
ARFF = "@relation 'KDD'\n" + "".join(f"@attribute '{name}' real\n" for name in KDD_NAMES)
ARFF += "@attribute 'class' {'normal', 'anomaly'}\n@data\n% a comment\n"
ARFF += text([*row[:41], "normal" if row[41] == "normal" else "anomaly"] for row in KDD)
KDD_SAVED = {
    "43 columns": text(KDD),
    "42 columns": text(row[:42] for row in KDD),
    "header": text([[*KDD_NAMES, "attack", "level"], *KDD]),
    "trailing dot": text([*row[:41], row[41].upper() + "."] for row in KDD),
    "through pandas": pd.DataFrame(KDD).to_csv(),
    "title and tabs": "NSL-KDD\n" + text(KDD, "\t"),
}


@pytest.mark.parametrize("way", KDD_SAVED)
def test_nsl_kdd(tmp_path, way):
    flows = read(write(tmp_path, KDD_SAVED[way]))
    assert flows.values[:, :5].tolist() == [[0, 0, 21, 9, 100], [1, 1, 47, 9, 101], [2, 0, 68, 5, 102]]
    assert (flows.values[:, 40] == 0.25).all()
    assert names(flows) == ["benign", "probe", "dos"]


def test_nsl_kdd_without_labels_or_as_arff(tmp_path):
    clean = read(write(tmp_path, text(KDD)))
    bare = read(write(tmp_path, text(row[:41] for row in KDD)), assume_benign=True)
    arff = read(write(tmp_path, ARFF))
    np.testing.assert_array_equal(bare.values, clean.values)
    np.testing.assert_array_equal(arff.values, clean.values)
    assert names(arff) == ["benign", "attack", "attack"]
    assert read(tmp_path / "flows.csv", purpose="evaluate", classes=clean.classes).labels.tolist() == [
        0,
        -2,
        -2,
    ]


def test_a_new_service_is_outside_the_vocabulary_but_an_encoded_one_is_refused(tmp_path):
    assert read(write(tmp_path, text(KDD).replace("X11", "quic"))).values[2, 2] == -1
    assert "line 3, column 'service'" in error_of(read, write(tmp_path, text(KDD).replace("X11", "17")))


def test_a_broken_first_row_is_not_taken_for_a_title(tmp_path):
    assert "line 1: " in error_of(read, write(tmp_path, text([KDD[0][5:], *KDD])))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    order=st.permutations(range(len(HEADER))),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    form=st.sampled_from(["{}", " {} ", '"{}"']),
    header_again=st.integers(1, 7),
)
def test_any_mix_of_these(tmp_path_factory, order, delimiter, end, form, header_again):
    rows = [*ROWS[:header_again], HEADER, *ROWS[header_again:]]
    content = text(([form.format(row[column]) for column in order] for row in rows), delimiter, end)
    flows = read(write(tmp_path_factory.mktemp("mix"), content))
    np.testing.assert_array_equal(flows.values, VALUES)
    assert names(flows) == LABELS
