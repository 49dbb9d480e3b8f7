"""Tables as people save them give the clean file's bags, or a message that names the cause."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import InputError, load
from milbench.tables import text_table

CLEAN = "bag,label,u,v\n007,1,0.5,-2\n007,1,1.25,3\n7,0,4,5.5\nNA,0,6,7\n"
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"bag": str}, keep_default_na=False)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, name="data.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(name, **options)


def assert_clean(bags):
    assert (bags.ids.tolist(), bags.labels.tolist(), bags.sizes.tolist()) == (["007", "7", "NA"], [1, 0, 0], [2, 1, 1])
    assert bags.instances.tolist() == [[0.5, -2], [1.25, 3], [4, 5.5], [6, 7]]


SAME = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "quoted decimal commas": 'bag,label,u,v\n007,1,"0,5",-2\n007,1,"1,25",3\n7,0,4,"5,5"\nNA,0,6,7\n',
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n\n" + CLEAN.replace("\n7", "\n\n,,,\n  \n7") + ",,,\n\n",
    "title": "My bags, exported 2024\n\n" + CLEAN,
    "padded title": "Bag;;;\n;;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "spaces around": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("bag,label", "Bag ID,CLASS"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "other positions": FRAME[["u", "label", "v", "bag"]].to_csv(index=False),
    "scattered": FRAME.iloc[[0, 2, 3, 1]].to_csv(index=False),
    "numbered features": CLEAN.replace("u,v", "0,1"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "label, bag, features": FRAME[["label", "bag", "u", "v"]].to_csv(index=False, header=False),
    "titled, no header": "Export\n" + FRAME[["label", "bag", "u", "v"]].to_csv(index=False, header=False),
    "UCI": FRAME.assign(name="x_1")[["bag", "name", "u", "v", "label"]].to_csv(index=False, header=False),
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_bags(variant):
    assert_clean(read(SAME[variant]))


def test_workbooks_parquet_and_frames():
    FRAME.to_excel("data.xlsx", startrow=2, startcol=1, index=False)
    Path("data.xlsx").rename("data.XLSX")
    FRAME.set_index("bag").to_parquet("data.parquet")
    for data in ("data.XLSX", "data.parquet", FRAME):
        assert_clean(load(data))


def test_options():
    named = FRAME.rename(columns={"bag": "Slide", "label": "dx"}).assign(note="seen", patient=["p", "p", "q", "p"])
    bags = read(
        named.to_csv(index=False),
        bag_column="slide",
        label_column="DX",
        ignore_columns=["note"],
        group_column="patient",
    )
    assert_clean(bags)
    assert bags.groups.tolist() == ["p", "q", "p"]
    assert_clean(read(CLEAN.replace("u,", "é,").encode("cp1252"), encoding="cp1252"))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert read("bag;y;u\na;1;1,250\nb;0;2,500\n", decimal=",").instances.tolist() == [[1.25], [2.5]]


def test_a_decimal_comma_first_seen_far_down():
    bags = read("bag;y;u\n" + "a;1;1\n" * 300 + "b;0;2,5\n")
    assert bags[1].tolist() == [[2.5]] and bags[0].sum() == 300


@pytest.mark.parametrize(
    "pair",
    [("0", "1"), ("-1", "+1"), ("1", "2"), ("FALSE", "True"), ("no", "Yes"), ("Negative", "positive"), ("0.0", "1.0")],
)
def test_label_pairs(pair):
    bags = read(f"bag,y,u\na,{pair[1]},1\nb,{pair[0]},2\n")
    assert bags.labels.tolist() == [1, 0]
    assert f"{bags.class_names[1]!r} is taken as positive" in bags.notes[0]


def test_other_classes_and_mixed_bags():
    bags = read("bag,y,u\na,normal,1\na,Tumour,1\nb,normal,2\nc,polyp,3\n", positive="tumour")
    assert (bags.labels.tolist(), bags.class_names) == ([1, 0, 0], ["not Tumour", "Tumour"])
    assert "Labels differ within 1 bags" in bags.notes[1]


def test_missing_values_are_kept_only_when_asked():
    bags = read(CLEAN.replace("1.25", "").replace("5.5", "n/a"), allow_missing=True)
    assert np.argwhere(np.isnan(bags.instances)).tolist() == [[1, 0], [2, 1]]


REFUSED = {
    "Row 3, column 'u': the value is missing.*--impute": CLEAN.replace("1.25", ""),
    "Row 6, column 'v': 'high' is not a number": "title\n\n" + CLEAN.replace("5.5", "high"),
    "Row 4, column 'v': the value is infinite": CLEAN.replace("5.5", "-inf"),
    "Row 4, column 'v'.*beyond float32": CLEAN.replace("5.5", "1e39"),
    "'u' is repeated": CLEAN.replace(",v", ",u"),
    "looks like a summary: 'Total'": CLEAN + "Total,1,9,9\n",
    "Row 6 repeats the header, and the bag": CLEAN + CLEAN,
    "looks like a summary: 'SUM:'": CLEAN + "SUM:,1,9,9\n",
    "Row 4 has no label": CLEAN.replace("7,0", "7,"),
    "Row 5 has no bag id": CLEAN.replace("NA", ""),
    "Row 4 has fewer than 4 columns": CLEAN.replace(",4,", ","),
    "Row 4 has a value in column 5": CLEAN.replace("5.5", "5,5"),
    "Expected 4 fields in line 306": CLEAN + "7,0,1,1\n" * 300 + "7,0,1,1,1\n",
    "normal, tumour. Say which is positive": "bag,y,u\na,tumour,1\nb,normal,2\n",
    "0, 1, 2, which could be classes": "bag,y,u\na,0,1\nb,1,2\nc,2,2\n",
    "Every bag has the label": "bag,y,u\na,1,1\nb,1,2\n",
    "'label', 'y' could each be meant.*--label-column": CLEAN.replace("u,v", "u,y"),
    "no bag column.*--bag-column": CLEAN.replace("bag", "slide"),
    "'1,250' is ambiguous.*--decimal": "bag;y;u\na;1;1,250\nb;0;2,500\n",
    "'1.250' is ambiguous": "bag;y;u\na;1;1.250\nb;0;2,5\n",
    "layout is unclear": "5,1,0.5,2\n6,0,0.5,2\n7,0,1,1\n",
    "--encoding": CLEAN.replace("u,", "é,").encode("cp1252"),
    "Name its encoding": CLEAN.encode("utf-16"),
    "empty": "\n\n",
    "no instances": "bag,label,u\n",
    "no feature columns": "bag,label\na,1\nb,0\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause):
    with pytest.raises(InputError, match=f"data.csv: .*{cause}"):
        read(REFUSED[cause])


def test_a_bag_in_two_groups():
    with pytest.raises(InputError, match="two groups"):
        load(FRAME.assign(patient=list("pqrs")), group_column="patient")


def test_several_sheets_are_not_guessed_between():
    with pd.ExcelWriter("data.xlsx") as book:
        FRAME.to_excel(book, sheet_name="train")
        FRAME.to_excel(book, sheet_name="test")
    with pytest.raises(InputError, match="train, test"):
        load("data.xlsx")


def test_limits():
    with pytest.raises(InputError, match="columns is past the limit"):
        read("bag,y," + ",".join(map(str, range(100_100))) + "\n")
    with pytest.raises(InputError, match="a line is past the limit"):
        read("1" * (text_table.LONGEST_LINE + 1))
    with Path("huge.csv").open("wb") as file:
        file.truncate(9 * 10**9)  # sparse: it takes no space
    with pytest.raises(InputError, match="bytes in one file is past the limit"):
        load("huge.csv")
    Path("huge.csv").unlink()


@pytest.mark.parametrize("space", [" ", "\N{NO-BREAK SPACE}", "\N{NARROW NO-BREAK SPACE}"])
def test_spaces_between_thousands(space):
    Path("t.csv").write_text(f"bag;label;x\na;0;1{space}234,5\nb;1;-12{space}000\nc;1;7\n", encoding="utf-8")
    assert load("t.csv").instances.ravel().tolist() == [1234.5, -12000, 7]


def test_a_repeated_header_is_left_out():
    Path("t.csv").write_text("bag,label,x\na,0,1.5\nbag,label,x\nbag,1,2\n")
    bags = load("t.csv")
    assert (bags.ids.tolist(), bags.instances.ravel().tolist()) == (["a", "bag"], [1.5, 2])
    assert "Row 3 repeats the header, and is left out." in bags.notes
