import pandas as pd
import pytest

from bayesift.cli.reader import Dialect, read_file
from bayesift.data.errors import DataError
from bayesift.data.source import Source
from bayesift.data.tables.roles import find_row_labels

CLEAN = pd.DataFrame(
    {
        "site": ["Orléans", "None", "a, b", "Orléans", "None", "a, b"],
        "income": [1200.5, 987.25, 15000.0, 3.125, 2500.75, 640.0],
        "change": [-1.5, 0.25, 3.0, -0.125, 2.5, 7.75],
        "smoker": [True, False, True, True, False, False],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEAD, *ROWS = TEXT.splitlines(keepends=True)
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", text=(), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, Dialect(**options), text)

    return read


def labels(data):
    return [*data.labels, *find_row_labels(Source(data.frame, ""))]


def assert_clean(data):
    assert not data.problems
    frame = data.frame.drop(columns=labels(data)).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, CLEAN)


SPELLINGS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons": CLEAN.to_csv(index=False, sep=";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "grouped digits": TEXT.replace("15000.0", '"15,000.0"').replace("1200.5", '"1,200.5"'),
    "European grouped digits": EUROPEAN.replace("15000,0", "15.000").replace("1200", "1\u202f200"),
    "byte-order mark": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "carriage returns and a title": "\rField trial\r\r" + TEXT.replace("\n", "\r"),
    "blank rows": "\n" + HEAD + ",,,\n" + "\n".join(ROWS) + " \n\n",
    "title": "Survey, 2024\n\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty columns": "".join(f",{line.strip()},,\n" for line in [HEAD, *ROWS]),
    "padding": TEXT.replace(",income,", ", income ,").replace("None", " None\xa0"),
    "repeated header": HEAD + "".join(ROWS[:3]) + HEAD + "".join(ROWS[3:]),
    "comment and footnote": HEAD + "# checked\n" + "".join(ROWS) + "\nSource: a survey\n",
    "typographic minus": TEXT.replace("-", "−"),
    "decomposed accent": TEXT.replace("é", "e\u0301", 1),
    "capitals": TEXT.replace("True", "TRUE").replace("False", "false "),
    "pandas' index": CLEAN.to_csv(),
    "R's row names": HEAD + "".join(f'"{i}",{row}' for i, row in enumerate(ROWS, 1)),
    "row numbers": CLEAN.assign(n=range(1, 7)).to_csv(index=False),
    "filtered row numbers": CLEAN.assign(row=[1, 2, 3, 5, 6, 7]).to_csv(index=False),
    "subjects": CLEAN.assign(Subject=range(1001, 1007)).to_csv(index=False),
    "shuffled ids": CLEAN.assign(patient_id=[17, 4, 99, 23, 8, 51]).to_csv(index=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, spelling):
    assert_clean(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_not_guessed(read, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read(TEXT.encode(encoding))
    assert_clean(read(TEXT.encode(encoding), encoding=encoding))


def test_workbooks_and_parquet(tmp_path):
    book, parquet = tmp_path / "data.xlsx", tmp_path / "data.parquet"
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"About": ["A survey"]}).to_excel(writer, sheet_name="Notes", index=False)
        CLEAN.astype({"change": str}).to_excel(writer, sheet_name="Data", startrow=2, startcol=1)
        writer.sheets["Data"]["A1"] = "A title"
    assert_clean(read_file(book, Dialect()))
    with pd.ExcelWriter(book, mode="a") as writer:
        CLEAN.iloc[::-1].to_excel(writer, sheet_name="Other", index=False)
    with pytest.raises(DataError, match=r"'Data', 'Other'.*--sheet"):
        read_file(book, Dialect())
    assert_clean(read_file(book, Dialect(sheet="Data")))
    CLEAN.set_axis(pd.Index(list("uvwxyz"), name="person")).to_parquet(parquet)
    assert_clean(read_file(parquet, Dialect()))


def test_a_marker_of_a_missing_value_keeps_the_column_numeric(read):
    income = read("A title\n" + TEXT.replace("987.25", "n/a")).frame["income"]
    assert list(income.index[income.isna()]) == [4]
    assert read(TEXT.replace("987.25", "?"), missing=["?"]).frame["income"].isna().sum() == 1
    assert "NA" in set(read(TEXT.replace("None", "NA"), missing=["?"]).frame["site"])


@pytest.mark.parametrize(
    ("old", "new", "column", "message"),
    [
        ("987.25", "?", "income", r"line 3 holds '\?'.*--missing"),
        ("987.25", '"987,25"', "income", "line 3 holds '987,25'.*--decimal ,"),
        ("Orléans", "ORLÉANS", "site", "differ only in case"),
        ("Orléans", "Or\xadléans", "site", r"differ only in case.*\\xad"),
    ],
)
def test_a_doubtful_column_is_refused_only_when_used(read, old, new, column, message):
    data = read(TEXT.replace(old, new, 1))
    data.check(["change"])
    with pytest.raises(DataError, match=message):
        data.check([column])


def test_an_ambiguous_mark_is_asked_about(read):
    text = "a\tb\n1,234\t5\n987\t6\n"
    with pytest.raises(DataError, match=r"'1,234'.*--decimal"):
        read(text)
    assert list(read(text, decimal=".").frame["a"]) == [1234, 987]
    assert list(read(text, decimal=",").frame["a"]) == [1.234, 987]


@pytest.mark.parametrize("label", ["Total", ""])
def test_a_line_of_totals_is_not_an_observation(read, label):
    text = TEXT + f"{label},{CLEAN['income'].sum()},{CLEAN['change'].sum()},\n"
    with pytest.raises(DataError, match="--skip 8"):
        read(text)
    assert_clean(read(text, skip={8}))


def test_a_line_of_means_is_not_an_observation(read):
    table = CLEAN[["income", "change"]].assign(third=[1.0, 5, 2, 8, 3, 2])
    with pytest.raises(DataError, match="--skip 8"):
        read(pd.concat([table, table.mean().to_frame().T]).to_csv(index=False))


def test_skipped_lines_keep_the_numbering(read):
    data = read(HEAD + "-,EUR,%,-\n" + "".join(ROWS), skip={2})
    assert_clean(data)
    assert list(data.frame.index) == [3, 4, 5, 6, 7, 8]


def test_consecutive_days_and_codes_are_data(read):
    data = read("day,code,copy_number\n1,007,3\n2,7,1\n3,007,2\n", text=["code"])
    assert labels(data) == []
    assert list(data.frame["code"]) == ["007", "7", "007"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "data.csv", "empty"),
        (HEAD, "data.csv", "no rows"),
        (TEXT.replace('"a, b"', "a, b"), "data.csv", "Line 4 .* column 5, which has no name"),
        (HEAD + ROWS[0] * 300 + "a," + ROWS[0], "data.csv", "Line 302"),
        (TEXT.replace("None", '"None', 1), "data.csv", "quotation mark on line 3|Line 3"),
        (TEXT, "data.xlsx", "as a workbook"),
        (TEXT, "data.parquet", "as Parquet"),
        (TEXT, "data.xls", r"save it as \.xlsx"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_table_is_refused(read, content, name, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_a_decimal_comma_may_first_appear_anywhere(read):
    column = read("a;b\n" + "1;2\n" * 5000 + "3,125;4\n").frame["a"]
    assert column.iloc[-1] == 3.125


def test_a_header_cell_may_wrap(read):
    data = read(CLEAN.rename(columns={"income": "income\n(EUR)"}).to_csv())
    assert list(data.frame["income (EUR)"]) == list(CLEAN["income"])
    assert list(data.frame.index) == [2, 3, 4, 5, 6, 7]


def test_numbers_keep_all_their_digits(read):
    column = read("a,b\n0.000000000000000012345,1\n0.1234567890123456789,2\n").frame["a"]
    assert list(column) == [1.2345e-17, 0.1234567890123456789]


@pytest.mark.parametrize("writer", ["to_excel", "to_parquet", "to_csv"])
def test_a_code_for_missing_is_found_in_any_form(tmp_path, writer):
    path = tmp_path / {"to_excel": "a.xlsx", "to_parquet": "a.pq", "to_csv": "a.csv"}[writer]
    getattr(CLEAN.replace(987.25, -999.0), writer)(path, index=False)
    income = read_file(path, Dialect(missing=["-999"])).frame["income"]
    assert list(income.isna()) == [False, True, False, False, False, False]


@pytest.mark.parametrize("content", ["a\n1\nNA\n3\n", "a\n1\n\n3\n\n", "a,b\n1,1\n,\n3,3\n,\n"])
def test_rows_to_predict_line_up_with_the_file(tmp_path, content):
    (tmp_path / "new.csv").write_text(content)
    column = read_file(tmp_path / "new.csv", Dialect(), keep_empty=True).frame["a"]
    assert list(column.isna()) == [False, True, False]
