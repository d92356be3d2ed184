"""A table as people save it gives the clean table, or a message that says why not."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from twinstep.data.tables import Meaning, Table, TextOptions, spool, table, text

VALUES = np.random.default_rng(0).integers(-9999, 9999, size=(40, 2)) / 100
ROWS = "".join(f"{t / 10},{u:.2f},{y:.2f}\n" for t, (u, y) in enumerate(VALUES))
CLEAN = "time,u,y\n" + ROWS


def each_line(change, content=CLEAN):
    return "".join(change(line) + "\n" for line in content.splitlines())


def with_line(number, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, target="y", inputs=None, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table(path, target, inputs, TextOptions(**options))

    return read


def values(found):
    return found.rows(0, len(found))


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": each_line(lambda s: '"' + s.replace(",", '" "') + '"')
    .replace(".", ",")
    .replace(" ", ","),
    "bars": CLEAN.replace(",", " | "),
    "aligned": each_line(lambda s: "".join(f"{cell:>9}" for cell in s.split(","))),
    "spaces after commas": CLEAN.replace(",", ", "),
    "title": "Rig 3, second run\n\n" + CLEAN,
    "padded title": "Rig 3,,\n,,\n" + CLEAN,
    "metadata": "rate,100,Hz\n" + CLEAN,
    "units": "time,u,y\ns,V,m\n" + ROWS,
    "units as dashes": "time,u,y\n,-,-\n" + ROWS,
    "commented header": "# " + CLEAN.replace(",", " "),
    "comments and blank lines": CLEAN.replace("\n2.0,", "\n# paused\n\n2.0,") + "\n\n",
    "empty rows at the end": CLEAN + ",,\n,,\n",
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "trailing separators": each_line(lambda s: s + ","),
    "trailing separators in rows": "time,u,y\n" + each_line(lambda s: s + ",", ROWS),
    "trailing separator in header": "time,u,y,\n" + ROWS,
    "letter case": CLEAN.upper(),
    "no last newline": CLEAN.rstrip(),
    "last line cut between fields": CLEAN + "4.0,1.2",
    "last line cut in a number": CLEAN + "4.0,1.25,3.1",
    "index and text": ",time,u,y,note\n"
    + "".join(f'{i},{row},"a, b"\n' for i, row in enumerate(ROWS.splitlines())),
    "dates": "date,time,u,y\n" + each_line(lambda s: "01.02.2024 10:00," + s, ROWS),
    "minus signs": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("block", [2**21, 400])
@pytest.mark.parametrize("form", SAME)
def test_the_same_table(read, form, block, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", block)
    found = read(SAME[form])
    assert [name.lower() for name in found.names] == ["u", "y"]
    np.testing.assert_array_equal(values(found), VALUES)
    assert any("line 42 is cut short" in note for note in found.notes) == ("cut" in form)


@pytest.mark.parametrize("title", ["", "Rig 3\n", "# from rig three\n"])
@pytest.mark.parametrize("separator", [",", "\t", "  "])
def test_without_a_header_no_row_is_lost(read, separator, title):
    found = read(title + ROWS.replace(",", separator), "2")
    assert found.names == ["1", "2"]
    np.testing.assert_array_equal(values(found), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(2, "0.0,ERR,1.5"), "line 2 has 'ERR' in column 'u'"),
        (with_line(30, "2.8,1.5 V,1.5"), "line 30 has '1.5 V' in column 'u'"),
        (with_line(30, "2.8,1.5"), "line 30 has 2 fields, and the table has 3"),
        (with_line(30, "2.8,1,5,1.5"), "line 30 has 4 fields"),
        (with_line(30, "2.8,inf,1.5"), "row 28 .* inf in column 'u'"),
        (CLEAN + "Total,1,2\n", "line 42 has 'Total' in column 'time'"),
        (CLEAN + CLEAN, "line 42 has 'time'"),
        ("u,y\n" + "1.5%,2\n" * 9, "line 2 has '1.5%'"),
        ("u;y\n" + "1,5;2,5\n" * 9 + "1.234;2\n", "line 11 .* decimal comma"),
        ("u\ty\n" + "1,234\t2\n" * 9, "may group thousands"),
        (CLEAN.replace(".", ","), "Line 1 was not taken as the header: it has 3 fields"),
        ("time,y,y\n" + ROWS, "2 columns are named 'y'"),
        ("time,u,level\n" + ROWS, "no column 'y'. Its columns are 'time', 'u', 'level'"),
        ("0,1,2\n" + ROWS, "data.header=true"),
        ("time,u,y\n", "no column of numbers"),
        ("", "no rows"),
        (("time,u,°C\n" + ROWS).encode("cp1252"), "data.encoding=cp1252"),
        (CLEAN.encode("utf-16"), "data.encoding=utf-16"),
        ("1," * 10**5, "past the limit"),
    ],
    ids=lambda value: value[:24] if len(value) < 80 else "",
)
def test_a_message_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    np.testing.assert_array_equal(values(read("0,1,2\n" + ROWS, "2", header=True)), VALUES)
    np.testing.assert_array_equal(values(read(CLEAN.encode("utf-16"), encoding="utf-16")), VALUES)
    assert values(read("u\ty\n" + "1,234\t2\n" * 9, decimal=","))[0, 0] == 1.234


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "#N/A", "null", "-"])
@pytest.mark.parametrize("line", [2, 20])
def test_a_gap_keeps_its_row(read, gap, line):
    found, expected = read(with_line(line, f"{(line - 2) / 10},{gap},{gap}")), VALUES.copy()
    expected[line - 2] = np.nan
    np.testing.assert_array_equal(values(found), expected)
    assert found.missing == [1, 1]


def test_a_blank_line_in_one_column_is_a_gap(read):
    np.testing.assert_array_equal(values(read("y\n1.5\n\n2.25\n\n")).T, [[1.5, np.nan, 2.25]])


def test_decimals_that_start_late_are_not_rounded(read):
    assert values(read("u,y\n" + "1,2\n2,3\n" * 5000 + "1.5,2.25\n"))[-1].tolist() == [1.5, 2.25]


def test_time_text_and_sparse_columns_are_inputs_only_if_named(read):
    rows = (f"{i},{20 + u},{2000 + i},ok,{'4' * (i == 0)},{y}\n" for i, (u, y) in enumerate(VALUES))
    content = "Zeit,T,year,state,Ts,y\n" + "".join(rows)
    assert read(content).names == ["T", "y"]
    assert read(content, inputs=["YEAR", "Zeit"]).names == ["year", "Zeit", "y"]
    with pytest.raises(ValueError, match="line 2 has 'ok' in column 'state'"):
        read(content, inputs=["state"])
    with pytest.raises(ValueError, match="nor hold the target"):
        read(content, inputs=["y"])


@given(st.lists(st.floats(-1e90, 1e90), min_size=2, max_size=20), st.sampled_from(",;\t "))
def test_floats_come_back_exactly(tmp_path_factory, numbers, separator):
    path = tmp_path_factory.mktemp("floats") / "log.txt"
    path.write_text(f"u{separator}y\n" + "".join(f"{x!r}{separator}{-x!r}\n" for x in numbers))
    assert values(Table(path, "y", ["u"], meaning=Meaning(missing=[]))).tolist() == [
        [x, -x] for x in numbers
    ]


WRITERS = {
    "a.parquet": lambda p, x: pd.DataFrame({"u": x[:, 0], "s": "on", "y": x[:, 1]}).to_parquet(p),
    "a.npy": np.save,
    "fortran.npy": lambda p, x: np.save(p, np.asfortranarray(x, ">f4")),
    "records.npy": lambda p, x: np.save(p, np.rec.fromarrays(x.T, names="u,y")),
    "vectors.mat": lambda p, x: scipy.io.savemat(p, {"u": x[:, 0], "Ts": 4, "y": x[:, 1:]}),
    "matrix.mat": lambda p, x: scipy.io.savemat(p, {"log": x, "note": "text"}),
    "a.WAV": lambda p, x: soundfile.write(p, x, 8000, "PCM_16"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats(tmp_path, name):
    exact, path = np.round(VALUES) / 128, tmp_path / name
    WRITERS[name](path, exact)
    target = "y" if name in ("a.parquet", "records.npy", "vectors.mat") else "1"
    np.testing.assert_array_equal(values(Table(path, target)), exact)
    for damaged in path.read_bytes()[:30], b"":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"cannot use .*{name}"):
            Table(path, target)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (VALUES.astype(object), "objects"),
        (VALUES * 1j, "complex"),
        (np.zeros((2, 2, 2)), r"shape \(rows, columns\)"),
        (np.zeros((2, 5000)), "A sample must be a row"),
    ],
)
def test_arrays_that_are_no_tables(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        Table(tmp_path / "a.npy", "1")


@pytest.mark.parametrize(("module", "limit"), [(table, "MOST_BYTES"), (spool, "MOST_VALUES")])
def test_the_size_limits(read, module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 50)
    with pytest.raises(ValueError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize("form", ["{}-", "({})", "{} V-"])
def test_an_input_with_signs_spelled_otherwise_is_refused_and_not_left_out(read, form):
    rows = "".join(f"{form.format(abs(u))},{u + y:.2f},{y}\n" for u, y in VALUES)
    with pytest.raises(ValueError, match=r"line 2 has .* in column 'u'"):
        read("u,v,y\n" + rows)
