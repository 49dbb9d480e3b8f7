import shlex

import numpy as np
import pandas as pd
import pytest

from milbench.errors import InputError
from milbench.tables.numbers import to_numbers
from milbench.tables.options import TableOptions
from milbench.tables.sql.column_types import plain_reals
from milbench.tables.sql.parsing import connect, parse_option
from milbench.tables.sql.pasting import pasted, sql_name, sql_text
from milbench.tables.sql.running import as_cells, evaluate, truth

SHEET = pd.DataFrame(
    {
        "id": ["007", "010", "9"],
        "long": ["123456789012345678", "123456789012345679", ""],
        "longer": ["12345678901234567890121", "12345678901234567890122", "NA"],
        "age": ["9", "10", "'--"],
        "dose": ["1,5", "10,25", "[Not Available]"],
        "Tumour Type": ["IDC", "ILC", "it's"],
        "ER.status": ["+", "-", ""],
        "years": ["50", ">89", "7"],
        "seen": ["2020-01-31", "2020-03-01", ""],
        "done": ["TRUE", "FALSE", "None"],
        "pain": ["None", "Mild", "NA"],
    }
)


def cells(sql, decimal=None):
    values = evaluate(parse_option("--column", sql), SHEET, TableOptions(decimal=decimal))
    return as_cells(values, decimal).tolist()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("age > 9", ["0", "1", ""]),
        ("age > '9'", ["0", "1", ""]),
        ("age between 9 and 9.5", ["1", "0", ""]),
        ("age > 9.5", ["0", "1", ""]),
        ("age = '9.0'", ["1", "0", ""]),
        ("age is null", ["0", "0", "1"]),
        ("age / 4", ["2.25", "2.5", ""]),
        ("age / 0", ["", "", ""]),
        ("coalesce(age, 0) + 1", ["10", "11", "1"]),
        ("coalesce(age, id) > 9", ["0", "1", "0"]),
        ("greatest(age, id)", ["9", "10", "9"]),
        ("id", ["007", "010", "9"]),
        ("coalesce(long, id)", ["123456789012345678", "123456789012345679", "9"]),
        ("case when age > 9 then id end", ["", "010", ""]),
        ("case when age > 9 then id else 'other' end", ["other", "010", "other"]),
        ("case age when 9 then 'a' when 10 then 'b' end", ["a", "b", ""]),
        ("case id when '007' then 1 else 0 end", ["1", "0", "0"]),
        ("if(age > 9, id, null)", ["", "010", ""]),
        ("nullif(id, 10)", ["007", "", "9"]),
        ("substr(id, 1, 2)", ["00", "01", "9"]),
        ("id[1:2]", ["00", "01", "9"]),
        ("id || '_' || age", ["007_9", "010_10", ""]),
        ("'p' || (age + 1)", ["p10", "p11", ""]),
        ("lpad(age, 3, '0')", ["009", "010", ""]),
        ("printf('%03d', age)", ["009", "010", ""]),
        ("printf('%s-%d', id, age)", ["007-9", "010-10", ""]),
        ("cast(id as text)", ["007", "010", "9"]),
        ("cast(id as int)", ["7", "10", "9"]),
        ("id like '0%'", ["1", "1", "0"]),
        ("id in ('007', 'x')", ["1", "0", "0"]),
        ("id in (7, 9)", ["1", "0", "1"]),
        ("long = 123456789012345679", ["0", "1", ""]),
        ("longer + 1", ["12345678901234567890122", "12345678901234567890123", ""]),
        ("dose > 2", ["0", "1", ""]),
        ("dose * 2", ["3", "20.5", ""]),
        ("dose", ["1,5", "10,25", ""]),
        ("\"Tumour Type\" in ('IDC', 'it''s')", ["1", "0", "1"]),
        ("tumour_type not in ('IDC')", ["0", "1", "1"]),
        ("string_split(tumour_type, 'L')[1]", ["IDC", "I", "it's"]),
        ("split_part(seen, '-', 2)", ["01", "03", ""]),
        ("ER.status = '+'", ["1", "0", ""]),
        ("try_cast(years as double) > 8", ["1", "", "0"]),
        ("date_diff('day', date '2020-01-01', seen::date)", ["30", "60", ""]),
        ("done", ["TRUE", "FALSE", ""]),
        ("not done", ["0", "1", ""]),
        ("done = true", ["1", "0", ""]),
        ("done = 'TRUE'", ["1", "0", ""]),
        ("pain = 'None'", ["1", "0", ""]),
        ("1 -- a remark", ["1", "1", "1"]),
    ],
)
def test_values(sql, expected):
    assert cells(sql) == expected


def test_a_number_is_written_with_the_sheets_decimal_mark():
    assert cells("dose * 2", ",") == ["3", "20,5", ""]


def test_the_quick_reading_of_real_numbers_is_the_plain_one():
    random = np.random.default_rng(0)
    spellings = ["1.5", "-.25", "3.", "1e-3", "+2.5", "007", "1.234", "", "NA", "nan", None, " 4.5", "1,5", "x", "1_0"]
    taken = 0
    for _ in range(150):
        column = pd.Series(random.choice(np.array(spellings, object), 3), dtype=object)
        quick = plain_reals(column, TableOptions())
        if quick is not None:
            taken += 1
            np.testing.assert_allclose(quick, to_numbers(column.to_frame(), TableOptions(), "")[0], rtol=1e-15)
    assert taken > 20


def test_real_numbers_lose_no_digit():
    table = pd.DataFrame({"u": np.random.default_rng(0).normal(size=50) * 1e-7})
    for source in (table, table.map(repr)):
        values = evaluate(parse_option("--column", "u * 1"), source, TableOptions())
        np.testing.assert_allclose(as_cells(values, None).astype(float), table["u"], rtol=1e-9)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("agee > 1", "no column 'agee'. Did you mean age?"),
        ('tumour_type = "IDC"', "single quotes: 'IDC'"),
        ("tumor_type = 'IDC'", 'Did you mean "Tumour Type"?'),
        ("Tumour Type = 'IDC'", "double quotes"),
        ("Tumour Type", "double quotes"),
        ("years > 60", "'years' is text, since it has '>89'"),
        ("years > age", "'years' is text, since it has '>89'"),
        ("years > '60'", "'years' is text, since it has '>89'"),
        ("tumour_type + 1", "'Tumour Type' holds text"),
        ("age = 'NA'", "IS NULL"),
        ("tumour_type in ('IDC', '')", "IS NULL"),
        ("coalese(age, 1)", "Did you mean coalesce"),
        ("1; select 2", "one expression"),
        ("1; create table t (a int)", "one expression"),
        ("1, 2", "one expression"),
        ("1 from 'sheet.csv'", "one expression"),
        ("1 union select 2", "one expression"),
        ("(select 1 from read_csv('sheet.csv'))", "subquery is not allowed"),
        ("age in (select age from SHEET)", "subquery is not allowed"),
        ("*", "not allowed"),
        ("?", "one expression"),
        ("avg(age) over ()", "not allowed"),
        ("max(age)", "not offered"),
        ("random()", "not offered"),
        ("now()", "not offered"),
        ("current_date", "no column"),
        ("getenv('HOME')", "not offered"),
        ("[age]", "one number or text"),
        ("lpad(id, 2000000000, 'x')", "limit"),
        ("printf('%2000000000d', age)", "limit"),
        pytest.param("1" + " " * 20_000, "limit", id="long"),
        pytest.param("+".join(["age"] * 200), "too deeply", id="deep"),
        ("'\0'", "no text"),
        ("", "is empty"),
    ],
)
def test_a_mistake_gets_one_line(sql, message):
    with pytest.raises(InputError, match=message.replace("?", r"\?")) as refusal:
        cells(sql)
    assert "\n" not in str(refusal.value)


def test_the_database_is_closed_to_files_and_to_changes_of_its_settings(tmp_path):
    import duckdb

    (tmp_path / "a.csv").write_text("a\n1\n")
    for statement in (f"select * from '{tmp_path}/a.csv'", "set enable_external_access = true", "select * from SHEET"):
        with connect() as connection, pytest.raises(duckdb.Error):
            connection.execute(statement)


def test_a_condition_is_true_false_or_null():
    holds, is_null = truth(parse_option("--where", "age > 9"), SHEET, TableOptions())
    assert (holds.tolist(), is_null.tolist()) == ([False, True, False], [False, False, True])
    with pytest.raises(InputError, match="not true or false"):
        truth(parse_option("--where", "age"), SHEET, TableOptions())


@pytest.mark.parametrize("name", ["plain", "two words", "group", "case", 'a"b', "$HOME `x` \\ !a", "größe", "it's"])
def test_a_pasted_option_comes_through_the_shell_and_sql(name):
    flag, sql = shlex.split(pasted("--where", f"{sql_name(name)} = {sql_text(name)}"))
    holds, _ = truth(parse_option(flag, sql), pd.DataFrame({name: [name, "other"]}), TableOptions())
    assert holds.tolist() == [True, False]
