"""No row or value of a table is lost or changed without a word."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

from milbench import Bags, InputError, load
from milbench.data.options import ReadOptions
from milbench.data.readers.choosing import read_path
from milbench.tables.delimited import read_small_table
from milbench.tables.options import TableOptions
from tests.samples import assert_same_bags
from tests.tables.test_tables import CLEAN, FRAME, assert_clean, read


def notes(bags):
    return " ".join(bags.notes)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ends=st.lists(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", "\n\n"]), min_size=1, max_size=3),
    header=st.sampled_from(["names", "numbers", "none"]),
    title=st.sampled_from(["", "An export", 'The 5" tray', '"Two\nlines"']),
    gap=st.sampled_from(["", "NA", "n/a", "?", "nUll"]),
    padding=st.sampled_from(["", " ", "\xa0"]),
)
def test_random_bags_in_any_spelling(seed, separator, mark, ends, header, title, gap, padding):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(-999, 999, (rng.integers(1, 4), 3)) + 0.25 for _ in range(4)]
    for bag in arrays[:-1]:
        bag[rng.random(bag.shape) < 0.4] = np.nan
    bags = Bags.from_arrays(arrays, [1, 0, 0, 1], ["s 1", "s 2", "s 3", "s 4"])
    rows = {"names": [["label", "bag", "u", "v", "w"]], "numbers": [range(5)], "none": []}[header]
    for name, label, bag in zip(bags.ids, bags.labels, arrays, strict=True):
        for row in bag.tolist():
            cells = [gap if np.isnan(value) else str(value).replace(".", mark) for value in row]
            rows.append([f"{padding}{label}", name.replace(" ", rng.choice([" ", "\xa0"])) + padding, *cells])
    text = io.StringIO(newline="")
    text.write(title + ends[0])
    for row in rows:
        csv.writer(text, delimiter=separator, lineterminator=ends[rng.integers(len(ends))]).writerow(row)
    found = read(text.getvalue(), allow_missing=True)
    assert_same_bags(found, bags)
    assert ("left out" in notes(found)) == bool(title)


@pytest.mark.parametrize("first", ["1,a,,,,", "1,a,NA,NA,NA,7"])
def test_a_first_row_with_gaps_is_a_row(first):
    assert read(f"{first}\n1,a,5,6,7,8\n0,b,1,2,3,4\n", allow_missing=True).sizes.tolist() == [2, 1]


def test_a_header_that_numbers_the_columns():
    frame = pd.DataFrame([[1, 7, 0.5, 2, 3], [0, 8, 1.5, 4, 5]])
    joined = frame.set_axis([0, 0, 0, 1, 2], axis=1)
    for text in (frame.to_csv(index=False), frame.to_csv(), joined.to_csv(index=False)):
        bags = read(text)
        assert bags.instances.tolist() == [[0.5, 2, 3], [1.5, 4, 5]] and "taken for a header" in notes(bags)
    with pytest.raises(InputError, match="could be an instance, or a header"):
        read("0,1,2\n1,2,5\n")


def test_thousands():
    assert read("bag;y;u\na;1;12.000\nb;0;1.234,5\n", decimal=",").instances.tolist() == [[12000], [1234.5]]
    assert read("bag,y,u\na,1,12.000\nb,0,75\n", decimal=",").instances.tolist() == [[12000], [75]]
    assert read('bag,y,u\na,1,"1,234.5"\nb,0,"2,000"\n', decimal=".").instances.tolist() == [[1234.5], [2000]]
    assert read("bag;y;u;v\na;1;1.234,5;2.000\nb;0;1;3\n")[0].tolist() == [[1234.5, 2000]]
    assert read("bag;y;u;v\na;1;1,234.5;2,000\nb;0;1;3\n")[0].tolist() == [[1234.5, 2000]]
    assert "Warning: the point in numbers such as 12.000" in notes(read("bag;y;u\na;1;12.000\nb;0;75\n"))
    with pytest.raises(InputError, match=r"'12\.000' is ambiguous"):
        read("bag;y;u\na;1;12.000\nb;0;0.5\n", decimal=",")
    with pytest.raises(InputError, match=r"'3\.000' is ambiguous"):
        read("bag;y;u;v\n" + "a;1;3.000;1\n" * 300 + "b;0;4;2,5\n")


@pytest.mark.parametrize("values", [[2_000_000_001, 2_000_000_002], [50.0000001, 50.0000002], [1e-60, 2e-60]])
def test_values_that_float32_cannot_tell_apart(values):
    frame = pd.DataFrame({"bag": ["a", "b"], "label": [0, 1], "time": values, "big": [1e12, 2e12], "one": 0.1})
    assert "Warning: different values of column 'time' become equal" in notes(load(frame))


def test_y_beside_x():
    assert "not for a coordinate" in notes(read("bag,x,y\na,1,1\na,2,1\nb,3,0\n"))
    assert read("bag,x,y,label\na,1,5,1\nb,3,6,0\n").feature_names == ["x", "y"]
    patches = "bag,x,y,dx\na,0,0,1\na,0,1,1\nb,0,0,0\n"
    assert read(patches, label_column="dx").labels.tolist() == [1, 0]
    with pytest.raises(InputError, match=r"could be a coordinate.*--label-column"):
        read(patches)


def test_ids_that_look_the_same_are_one_bag():
    bags = read('bag,y,u\né 1,1,1\ne\u0301\u202f1,1,2\n\u200bé 1,1,3\n"c\rd",0,4\n')
    assert (bags.ids.tolist(), bags.sizes.tolist()) == (["é 1", "c\rd"], [3, 1])


def test_rows_between_stray_quotes_are_accounted_for():
    assert "runs over 3 lines" in notes(read('bag,y,u\n"a,1,1\nb,0,2\nc",1,3\nd,0,4\n'))


def write_book(sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save("data.xlsx")
    return Path("data.xlsx")


ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]


def test_merged_cells_count_for_each_row():
    assert_clean(load(write_book({"data": [["Bag"], *ROWS]}, ["A1:D1", "A3:A4", "B3:B4", "B5:B6"])))


def test_the_sheet_that_holds_the_table_is_read():
    path = write_book({"key": [["bag", "its name"], ["label", "its class"]], "data": ROWS})
    assert_clean(bags := load(path))
    assert "The sheet 'data' is read, and not 'key'" in notes(bags)
    write_book({"first": ROWS[:3], "second": ROWS, "about": [["Made in May"]]})
    assert_clean(read_path(path, ReadOptions(sheet="Second")))
    assert len(read_small_table(path, TableOptions(sheet="first"), lambda head: 0)) == 2
    for sheet, cause in ((None, "first, second could each be meant.*--sheet"), ("third", "no sheet 'third'")):
        with pytest.raises(InputError, match=cause):
            read_path(path, ReadOptions(sheet=sheet))


def test_a_zipped_small_table(monkeypatch):
    with zipfile.ZipFile("sheet.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../sheet.csv.zip", CLEAN)
        archive.writestr("__MACOSX/._sheet.csv", "\0")
    table = read_small_table(Path("sheet.csv.zip"), TableOptions(), lambda head: 0)
    assert table["bag"].tolist() == ["007", "007", "7", "NA"] and not Path("../sheet.csv.zip").exists()
    monkeypatch.setattr("milbench.tables.text_table.MAX_SMALL_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="bytes unpacked is past the limit"):
        read_small_table(Path("sheet.csv.zip"), TableOptions(), lambda head: 0)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "arff", "mat"])
def test_a_git_lfs_pointer(suffix):
    with pytest.raises(InputError, match="git lfs pull"):
        read(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n", f"data.{suffix}")


RELATIONAL = (
    "@relation r\n@attribute id {a,'b, c'}\n@attribute bag relational\n@attribute u numeric\n@attribute v {5,6}\n"
    "@end bag\n@attribute class {0,1}\n@data\n"
)


def test_sparse_rows_in_a_relational_arff():
    bags = read(RELATIONAL + """{1 "{0 2}\\n{1 6}"} % a remark\n'b, c',"{}\\n3,6",1,{2}\n""", "data.arff")
    assert (bags.ids.tolist(), bags.labels.tolist()) == (["a", "b, c"], [0, 1])
    assert bags.instances.tolist() == [[2, 5], [0, 6], [0, 5], [3, 6]] and "weights" in notes(bags)
    with pytest.raises(InputError, match="Row 9: the sparse entry '2 1'"):
        read(RELATIONAL + 'a,"{2 1}",1\n', "data.arff")


def test_too_many_features_or_bags(monkeypatch):
    savemat("wide.mat", {"features": sparse.csc_array((2, 100_001)), "bag_ids": [1, 2], "labels": [0, 1]})
    with pytest.raises(InputError, match="features is past the limit"):
        load("wide.mat")
    monkeypatch.setattr("milbench.data.cohorts.identifiers.MAX_BAGS", 2)
    with pytest.raises(InputError, match="3 bags is past the limit"):
        read(CLEAN)
