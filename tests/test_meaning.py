"""A table's time, totals, codes and flags are taken for what they mean, in every format."""

import io
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import soundfile
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from twinstep.data.file import FileStream
from twinstep.data.tables import spool

N = 240
RNG = np.random.default_rng(0)
U = RNG.normal(size=N).round(6)
Y = lfilter([0, 0.5], [1, -0.9], U).round(6)
K = np.arange(N)
SIGNALS = pd.DataFrame({"u": U, "y": Y})
ARX = {"na": 1, "nb": 1}


def dates(freq, start="2023-12-31 22:00", **options):
    return pd.Series(pd.date_range(start, periods=N, freq=freq, **options))


MINUTES, HOURS, DAYS, MONTHS = dates("min"), dates("h"), dates("D", "2024"), dates("MS", "1995")
LOG = SIGNALS.assign(time=MINUTES)[["time", "u", "y"]]


def in_words(stamps, form, names):
    return [stamp.strftime(form).replace("@", names.split()[stamp.month - 1]) for stamp in stamps]


GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
FRENCH = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."
SPANISH = "ene feb mar abr may jun jul ago sep oct nov dic"
CLOCKS = {
    "ISO": {"time": MINUTES},
    "Zulu": {"when": MINUTES.dt.strftime("%Y-%m-%dT%H:%M:%SZ")},
    "summer time": {"time": dates("h", "2024-10-24", tz="Europe/Berlin")},
    "nanoseconds": {"time": dates("20ns")},
    "UTC by name": {"time": MINUTES.dt.strftime("%Y-%m-%d %H:%M:%S UTC")},
    "slashes": {"time": MINUTES.dt.strftime("%Y/%m/%d %H:%M")},
    "German": {"Zeitpunkt": HOURS.dt.strftime("%d.%m.%Y %H:%M")},
    "German, short": {"Datum": DAYS.dt.strftime("%d.%m.%y")},
    "day first": {"a": dates("h", "2024-02-01").dt.strftime("%d/%m/%Y %H:%M")},
    "month first": {"a": dates("h", "2024-02-01").dt.strftime("%m/%d/%Y %I:%M:%S %p")},
    "first of each month": {"a": MONTHS.dt.strftime("%d/%m/%Y")},
    "and month first": {"a": MONTHS.dt.strftime("%m/%d/%y")},
    "midnight as a date": {"a": HOURS.dt.strftime("%m/%d/%Y %H:%M").str.removesuffix(" 00:00")},
    "fractions": {"a": dates("250ms").dt.strftime("%d.%m.%Y %H:%M:%S,%f")},
    "Python's log": {"a": dates("250ms").dt.strftime("%Y-%m-%d %H:%M:%S,%f").str[:-3]},
    "ctime": {"a": HOURS.dt.strftime("%a %b %d %H:%M:%S %Y")},
    "in English": {"a": DAYS.dt.strftime("%B %d, %Y")},
    "in German": {"a": in_words(DAYS, "Mo, %d. @ %Y", GERMAN)},
    "in French": {"a": in_words(MONTHS, "@-%y", FRENCH)},
    "in Spanish": {"a": in_words(DAYS, "%d-@-%Y", SPANISH)},
    "in Japanese": {"日付": [f"{d.year}年{d.month}月{d.day}日" for d in DAYS]},
    "months": {"month": MONTHS.dt.strftime("%Y-%m")},
    "month and year": {"a": MONTHS.dt.strftime("%m/%Y")},
    "ends of months": {"date": dates("ME", "2000")},
    "quarters": {"a": pd.period_range("1960", periods=N, freq="Q").astype(str)},
    "dots in the time": {"a": MINUTES.dt.strftime("%d/%m/%Y %H.%M")},
    "until 24:00": {"date": DAYS[K // 24].to_numpy(), "time": [f"{k % 24 + 1}:00" for k in K]},
    "weeks": {"a": dates("W", "2019").dt.strftime("%G-W%V")},
    "time of day": {"a": dates("min", "2024-01-01 08:00").dt.strftime("%H:%M:%S")},
    "elapsed": {"a": pd.to_timedelta(K, "h").astype(str)},
    "date and time": {"Date": HOURS.dt.strftime("%d/%m/%Y"), "Time": HOURS.dt.strftime("%H:%M")},
    "date and hour": {"date": HOURS.dt.date, "hour": HOURS.dt.hour},
    "fields": {k: getattr(HOURS.dt, k) for k in ("year", "month", "day", "hour")},
    "year and month's name": {"Jahr": MONTHS.dt.year, "Monat": in_words(MONTHS, "@", GERMAN)},
    "as one number": {"date": DAYS.dt.strftime("%Y%m%d")},
    "as two numbers": {"date": HOURS.dt.strftime("%Y%m%d"), "time": HOURS.dt.strftime("%H%M")},
    "month as a number": {"Datum": MONTHS.dt.strftime("%m.%Y")},
    "epoch": {"timestamp": 1_700_000_000_000 + 100 * K},
    "seconds": {"t [s]": (K / 30).round(3)},
    "jitter": {"Temps (s)": K + RNG.uniform(-0.25, 0.25, N)},
    "one late stamp": {"time": K + 0.7 * (K == 20)},
    "years": {"year": 1700 + K},
    "any language": {"χρόνος": 5 + K / 4},
    "last": {"u": U, "y": Y, "created_at": 1.7e9 + K},
    "behind a label": {"site": "A", "aeg": K / 4},
    "behind an index": {"": K[::-1], "Zeit": K / 4},
}
PRESENT = np.isin(K, [50, 100, 101, *range(150, 190)], invert=True)
JUMBLED = RNG.permutation(np.r_[K, K[::5]])  # with repeats


def values(stream):
    return stream.table.rows(0, len(stream))


def model(stream):
    """Least squares on the stream's samples, which must fit exactly."""
    _, x, y = map(np.concatenate, zip(*stream.samples(0, len(stream)), strict=True))
    found = np.linalg.lstsq(x, y[:, 0])[0]
    assert np.abs(x @ found - y[:, 0]).max() < 1e-5
    return pytest.approx(found.tolist(), abs=1e-5)


@pytest.fixture
def read(tmp_path):
    def read(content, target="y", name="log.csv", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            (tmp_path / name).write_text(content, "utf-8")
        return FileStream(tmp_path / name, target, **options)

    return read


@pytest.mark.parametrize("form", CLOCKS)
def test_lags_follow_the_time_in_any_spelling(read, form):
    frame = pd.DataFrame({**CLOCKS[form], **SIGNALS})
    np.testing.assert_array_equal(values(read(frame.iloc[JUMBLED], **ARX)), SIGNALS)
    gapped = read(frame[PRESENT][::-1], **ARX)
    assert model(gapped) == [0.9, 0.5] and len(gapped) == PRESENT.sum() + 3


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yyyy hh:mm"}) as book:
        for name, frame in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "Rig 3, second run")
            for number, row in enumerate([frame.columns, *frame.itertuples(index=False)], 2):
                sheet.write_row(number, 1, row)


def zipped(path, frame):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._log.csv", "")
        archive.writestr("log.csv", frame.to_csv(index=False))


def zstd(path, frame):
    with pa.output_stream(path, "zstd") as stream:
        stream.write(frame.to_csv(index=False).encode())


def seconds(frame):
    return frame.assign(time=(frame.time - MINUTES[0]).dt.total_seconds())


def vectors(frame):
    return {name: column.to_numpy()[:, None] for name, column in seconds(frame).items()}


FORMATS = {
    "a.parquet": lambda p, f: f.to_parquet(p),
    "index.parquet": lambda p, f: f.set_index("time").tz_localize("UTC").to_parquet(p),
    "counted.parquet": lambda p, f: f[["u", "y"]].rename_axis("time").to_parquet(p),
    "text.parquet": lambda p, f: f.assign(time=f.time.dt.strftime("%d/%m/%Y %H:%M")).to_parquet(p),
    "a.npy": lambda p, f: np.save(p, f.to_records(index=False, column_dtypes={"time": "M8[m]"})),
    "matrix.npy": lambda p, f: np.save(p, seconds(f).to_numpy()),
    "a.mat": lambda p, f: scipy.io.savemat(p, vectors(f)),
    "struct.mat": lambda p, f: scipy.io.savemat(p, {"rig": {"log": vectors(f), "Ts": 60}}),
    "rows.mat": lambda p, f: scipy.io.savemat(p, {"log": seconds(f).to_records(index=False)}),
    "a.xlsx": lambda p, f: workbook(p, {"notes": pd.DataFrame({"by": ["x"]}), "data": f}),
    "a.zip": zipped,
    "a.csv.zst": zstd,
    **dict.fromkeys(["a.csv.gz", "a.TSV.BZ2", "a.txt.xz"], lambda p, f: f.to_csv(p, index=False)),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMATS)
def test_lags_follow_the_time_in_any_format(read, tmp_path, name):
    path, target = tmp_path / name, "2" if name == "matrix.npy" else "y"
    for rows in slice(None, None, -1), JUMBLED:
        FORMATS[name](path, LOG.iloc[rows])
        np.testing.assert_array_equal(values(read(None, target, name, **ARX)), SIGNALS)
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(ValueError, match=f"cannot use .*{name}"):
        read(None, target, name, **ARX)


@given(st.integers(0, 2**32), st.integers(0, 2), st.integers(0, 4), st.sampled_from([16, 2**19]))
def test_each_regressor_is_the_value_at_its_own_time(tmp_path_factory, seed, na, delay, block):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("gaps") / "log.csv"
    times = np.cumsum(rng.choice([1, 2, 3, 10**6], 80, p=[0.88, 0.06, 0.04, 0.02]))
    frame = pd.DataFrame({"time": times + rng.uniform(-0.05, 0.05, 80), "u": times, "y": -times})
    frame.iloc[rng.permutation(np.r_[:80, 5:15])].to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "BLOCK_VALUES", block)
        stream = FileStream(path, "y", "u", na=na, nb=2, delay=delay, missing=False)
    _, x, y = map(np.concatenate, zip(*stream.samples(0, len(stream)), strict=True))
    lags = np.r_[1 : na + 1, delay : delay + 2]
    np.testing.assert_array_equal(np.abs(x), -y - lags)
    assert set(-y[:, 0]) >= {
        t for t in times if np.isin(t - np.arange(lags.max() + 1), times).all()
    }
    assert len(stream) <= 80 * (1 + max(delay, 1))


def test_the_note_tells_what_was_found(read):
    frame = pd.concat([LOG[PRESENT], LOG[-3:]]).sort_values("time", ascending=False)
    assert read(frame, **ARX).table.notes[0] == (
        "time is 'time': a row every 1 min, 197 rows reordered, 3 rows dropped as repeated, "
        "3 rows skipped after 3 gaps"
    )
    assert read(SIGNALS.assign(on=MONTHS), **ARX).table.notes[0].endswith("every 1 month")


def test_a_time_of_day_passes_midnight(read):
    frame = LOG.assign(time=MINUTES.dt.strftime("%H:%M"))
    for rows in K, K[::-1]:
        np.testing.assert_array_equal(values(read(frame.iloc[rows], **ARX)), SIGNALS)


def test_a_long_shuffled_clock_is_found(read, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_VALUES", 300)
    frame = pd.DataFrame({"t": np.arange(9000) / 10, "y": np.sin(np.arange(9000))})
    np.testing.assert_array_equal(
        values(read(frame.sample(frac=1, random_state=0), na=1)), frame[["y"]]
    )


OTHER = LOG.assign(u=-U, y=-Y)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.concat([LOG, OTHER]).sort_values("time"), "rows 0 and 1 .* same time in 'time'"),
        (pd.concat([LOG, OTHER]).reset_index(drop=True).reset_index(), f"rows 0 and {N}"),
        (pd.concat([SIGNALS.assign(t=K) * [k, k, 1] for k in range(1, 7)]), "same time in 't'"),
        (pd.concat([LOG, OTHER.assign(time=MINUTES + pd.Timedelta("1s"))]), "of one series"),
        (LOG.assign(time=RNG.exponential(size=N).cumsum()), "evenly spaced"),
        (SIGNALS.assign(aeg=K)[::-1], "counts down evenly.* data.time=aeg"),
        (LOG.assign(time=[f"day {k}" for k in K]), "'time' cannot be read"),
        (
            LOG.assign(time=MINUTES.astype(str).where(K != 9, "?!")),
            "line 11 has '.!' in column 'time'",
        ),
    ],
)
def test_time_that_lags_cannot_follow_is_refused_unless_it_is_set_aside(read, frame, message):
    with pytest.raises(ValueError, match=message):
        read(frame, **ARX)
    for options in {}, {"time": False, **ARX}:
        np.testing.assert_array_equal(values(read(frame, **options))[:, -1], frame.y)


def test_the_time_can_be_named(read):
    frame = SIGNALS.assign(odometer=K, time=K // 10)[::-1]
    np.testing.assert_array_equal(values(read(frame, time="odometer", **ARX)), SIGNALS)


def total(label, numbers, digits=17):
    return f"{label},{numbers.u:.{digits}g},{numbers.y:.{digits}g}\n"


SUMS, MEANS = SIGNALS.sum(), SIGNALS.mean()
TOTALS = {
    "no label": total("", SUMS),
    "Russian": total("Итого", SUMS, 3),
    "after an empty row": ",,\n" + total("合計", SUMS) + ",,\n",
    "of one column": f"Totaal,,{SUMS.y}\n",
    "with other statistics": total("Mittel", MEANS)
    + total("Max", SIGNALS.max())
    + total("Σ", SUMS),
}


@pytest.mark.parametrize(("time", "lags"), [(MINUTES, {}), (MINUTES, ARX), (K, {})])
@pytest.mark.parametrize("form", [*TOTALS, "on top"])
def test_totals_are_not_data(read, form, time, lags):
    header, rows = LOG.assign(time=time).to_csv(index=False).split("\n", 1)
    rows = total("Total", SUMS) + rows if form == "on top" else rows + TOTALS[form]
    stream = read(f"{header}\n{rows}", **lags)
    np.testing.assert_array_equal(values(stream), SIGNALS)
    assert "totals left out" in stream.table.notes[-1]


def test_totals_in_a_binary_file_and_subtotals(read, tmp_path):
    np.save(tmp_path / "a.npy", np.vstack([SIGNALS, SUMS]))
    np.testing.assert_array_equal(values(read(None, "1", "a.npy")), SIGNALS)
    parts = [np.vstack([part, part.sum(0)]) for part in np.split(SIGNALS.to_numpy() + 5, 3)]
    np.save(tmp_path / "a.npy", np.vstack([*parts, SUMS + 5 * N]))
    with pytest.raises(ValueError, match="subtotals"):
        read(None, "1", "a.npy")


SHAPES = {
    "noise": lambda rng: rng.normal(size=N),
    "counts": lambda rng: rng.poisson(2, N),
    "skewed": lambda rng: rng.lognormal(size=N).round(1),
    "ternary": lambda rng: rng.permutation(K % 3 - 1),
    "switched": lambda rng: (K % 7 > 0) * rng.normal(230, 1, N).round(1),
    "clipped": lambda rng: rng.normal(128, 90, N).clip(0, 255).round(),
    "per cent": lambda rng: rng.integers(0, 100, N),
    "at rest": lambda rng: rng.normal(size=N) * (K < 200),
    "one spike": lambda rng: rng.normal(size=N) + 1e6 * (K == 99),
    "rare events": lambda rng: np.isin(K, [9, 99]) + 2 * (np.arange(N) == N - rng.integers(1, 99)),
    "staircase": lambda rng: K // 12,
    "heating": lambda rng: 80 - 60 * np.exp(-K / rng.uniform(50, 500)),
    "cooling": lambda rng: 20 + 60 * np.exp(-K / rng.uniform(50, 500)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_an_ordinary_signal_is_taken_as_it_is(read, shape):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: SHAPES[shape](rng) for name in ("u", "T", "T [°C]", "step", "y")})
    np.testing.assert_array_equal(values(read(frame, **ARX)), frame)


def test_what_is_named_like_time_but_does_not_run_like_it_is_an_input(read):
    frame = SIGNALS.assign(T=np.linspace(20, 80, N), cycle_time=RNG.normal(5, 1, N).round(1))
    frame = frame.assign(t=(20 + Y).round(), update=K // 100)
    assert read(frame, **ARX).table.names == ["u", "T", "cycle_time", "t", "update", "y"]
    assert read(SIGNALS.assign(T=K / 10)[::-1], **ARX).table.names == ["u", "y"]
    assert read(LOG.assign(T=K / 10), **ARX).table.names == ["u", "T", "y"]


@pytest.mark.parametrize("code", ["-999", "-9999", "-99.9", "999.9", "-999.25", "32767", "9.9e+37"])
def test_a_code_for_a_missing_value_is_refused_until_it_is_declared(read, tmp_path, code):
    absent = K % (20 if "." in code else N) == 7
    frame = SIGNALS.assign(u=np.where(absent, float(code), U))
    frame.astype("float32").to_parquet(tmp_path / "a.parquet")
    for content, name in (frame, "a.csv"), (None, "a.parquet"):
        with pytest.raises(
            ValueError, match=f"column 'u' .* data.missing={code.replace('+', '.')};"
        ):
            read(content, name=name)
        declared = read(content, name=name, missing=float(code), **ARX)
        assert model(declared) == [0.9, 0.5] and declared.table.missing == [absent.sum(), 0]
    np.testing.assert_array_equal(values(read(frame, missing=False)), frame)


@pytest.mark.parametrize(
    ("code", "others"),
    [(-200, 20 + U), (-1, 50 + 9 * U), (-99, 2e3 * U**2), (-999, U > 0), (999, 1e3 * U)],
)
def test_codes_are_known_by_their_place_too(read, code, others):
    with pytest.raises(ValueError, match=f"data.missing={code};"):
        read(SIGNALS.assign(u=np.where(K % 50, others, code)))


@pytest.mark.parametrize("separator", ";\t,")
@pytest.mark.parametrize("numbers", [RNG.integers(100, 3000, N), 10 * K + 1000, np.arange(1100)])
def test_points_that_may_group_thousands(read, separator, numbers):
    content = f"u{separator}y\n" + "".join(
        f"{n:_}{separator}7\n".replace("_", ".") for n in numbers
    )
    if separator != "," or numbers.min() < 1000:
        with pytest.raises(ValueError, match="group thousands"):
            read(content)
    np.testing.assert_array_equal(values(read(content, decimal="comma"))[:, 0], numbers)


def test_group_marks_beside_a_decimal_mark_are_read(read):
    assert values(read("u;y\n1.234,5;7\n12,5;1.000.000,25\n")).tolist() == [
        [1234.5, 7],
        [12.5, 1e6 + 0.25],
    ]
    assert values(read("u;y\n1 234,5;1,5\n2'500;2,5\n")).tolist() == [[1234.5, 1.5], [2500, 2.5]]
    assert values(read('u,y\n"1,234.5",7\n12.5,8\n')).tolist() == [[1234.5, 7], [12.5, 8]]


@pytest.mark.parametrize(
    "words", ["False True", "FALSCH WAHR", "FAUX VRAI", "no yes", "OFF ON", "N Y"]
)
def test_true_and_false_are_inputs(read, tmp_path, words):
    flags = np.array(words.split())[(Y > 0) * 1]
    frame = pd.DataFrame({"on": flags, "u": U, "state": "on", "y": U + 5 * (Y > 0)})
    frame.to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.xlsx", {"a": frame.assign(on=Y > 0)})
    for content, name in (frame, "a.csv"), (None, "a.parquet"), (None, "a.xlsx"):
        assert model(read(content, name=name)) == [5, 1]


@pytest.mark.parametrize("lags", [{}, ARX])
def test_an_index_is_no_input_and_no_order(read, tmp_path, lags):
    frame = SIGNALS.set_index(RNG.permutation(N) * 3 + K % 2)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.rename_axis("case").to_parquet(tmp_path / "named.parquet")
    again = pd.read_csv(io.StringIO(frame.to_csv()))
    for content, name in (
        (frame.to_csv(), "a.csv"),
        (again, "a.csv"),
        (None, "a.parquet"),
        (None, "named.parquet"),
    ):
        np.testing.assert_array_equal(values(read(content, name=name, **lags)), SIGNALS)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("labels", [["a", "# 5"], ["# 1", "# 2"], ["#", "% of b"], ["#7", "## x"]])
def test_a_label_is_no_comment(read, labels, separator):
    lines = (
        LOG.assign(time=labels * (N // 2))
        .rename(columns={"time": "#"})
        .to_csv(index=False, sep=separator)
        .split("\n")
    )
    content = "\n".join(["# rig 3", *lines[:9], "# paused, at 10", *lines[9:]])
    np.testing.assert_array_equal(values(read(content, **ARX)), SIGNALS)


def test_a_row_that_is_commented_out_is_a_gap(read):
    for frame in LOG, LOG.assign(time=K):
        lines = frame.to_csv(index=False).split("\n")
        stream = read("\n".join([*lines[:9], f"# {lines[9]}", *lines[10:]]), **ARX)
        assert model(stream) == [0.9, 0.5] and np.isnan(values(stream)[8]).all()


SETTINGS = (
    "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
    "Samples\t240\t240\t\nDate\t2024/01/02\t2024/01/02\t\nDelta_X\t1.0\t1.0\t\n"
    "***End_of_Header***\t\t\t\n"
)
INSTRUMENTS = {
    "Rigol": ("X,u,y,Start,Increment,\nSequence,Volt,Volt,-2.5e-02,2.5e-05\n", "{k},{u},{y},"),
    "padded": ("X,u,y,Start,Increment,\nSequence,Volt,Volt,0,0.001,\n", "{k},{u},{y},,,"),
    "without a count": ("u,y,Start,Increment,\nVolt,Volt,-2.5e-02,2.5e-05\n", "{u},{y},"),
    "settings as names": ("u,y,t0 =-6e-3,tInc = 1e-6,\n", "{u},{y},,"),
    "no name for time": (",u,y\nSecond,Volt,Volt\n", "{k}e-3,{u},{y}, "),
    "Tektronix": ("Model,MSO,\nLabel,u,y\nRecord Length,240,\nTIME,u,y\n", "{k}e-6,{u},{y}"),
    "LabVIEW": (SETTINGS + "X_Value\tu\ty\tComment\n", "{k}.000\t{u}\t{y}{note}"),
    "LabVIEW without time": (SETTINGS + "X_Value\tu\ty\tComment\n", "\t{u}\t{y}"),
    "LabVIEW with two": (SETTINGS + "X_Value\tu\tX_Value\ty\tComment\n", "{k}\t{u}\t{k}\t{y}"),
}


@pytest.mark.parametrize("form", INSTRUMENTS)
def test_an_instruments_export(read, form):
    header, row = INSTRUMENTS[form]
    rows = (row.format(k=k, u=U[k], y=Y[k], note="\tstandby" * (k % 99 == 0)) for k in range(N))
    content = header + "\n".join(rows)
    for spelled in content, content.replace(".", "," if "\t" in row else ".") + "\n":
        np.testing.assert_array_equal(values(read(spelled, **ARX)), SIGNALS)


def test_structs_and_sheets_are_not_mixed(read, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"est": vectors(LOG), "val": vectors(OTHER)})
    assert read(None, "val.y", "a.mat", **ARX).table.names == ["val.u", "val.y"]
    signals = np.array([(U[:, None], "u"), (Y[:, None], "y")], [("values", "O"), ("label", "O")])
    scipy.io.savemat(tmp_path / "a.mat", {"out": {"time": K / 10, "signals": signals}})
    assert model(read(None, "out.signals(2).values", "a.mat", **ARX)) == [0.9, 0.5]
    workbook(tmp_path / "a.xlsx", {"Mon": OTHER, "Tue": LOG})
    with pytest.raises(ValueError, match=r"data\.sheet\. Its sheets are 'Mon', 'Tue'"):
        read(None, name="a.xlsx")
    np.testing.assert_array_equal(values(read(None, name="a.xlsx", sheet="tue")), SIGNALS)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64", "FLAC"])
def test_a_sound_that_is_cut_short(read, tmp_path, form, share):
    path = tmp_path / f"a.{'flac' if form == 'FLAC' else 'wav'}"
    soundfile.write(path, RNG.uniform(-1, 1, (20000, 2)), 8000, format=form)
    assert len(read(None, "1", path.name)) == 20000
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut short"):
        read(None, "1", path.name)
