import gzip
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milbench import Bags, evaluate
from milbench.data.loading import Dataset
from milbench.data.options import ReadOptions
from milbench.data.splits.files import read_splits, splits_csv
from milbench.errors import InputError
from milbench.folds import Split
from milbench.identities import DatasetId

RUN = "run -m simplemil -d bags.csv --folds 3 --repeats 2 --jobs 1"
LETTERS = "abcdefgh"


def cohort(ids=LETTERS, **details):
    bags = Bags(np.ones((len(ids), 1)), range(len(ids) + 1), np.arange(len(ids)) % 2, list(ids), **details)
    return Dataset(DatasetId("cohort"), bags)


def spelt(splits):
    """Each split as train/validation/test, with a letter per bag."""
    sides = [(split.train, split.validation, split.test) for split in splits]
    return " ".join("/".join("".join(LETTERS[bag] for bag in side) for side in split) for split in sides)


def read(text, dataset=None):
    """Rows are separated by spaces."""
    Path("s.csv").write_text(text.replace(" ", "\n"))
    return spelt(read_splits(Path("s.csv"), dataset or cohort(), ReadOptions()))


def columns(**values):
    """A file with one row per bag; each column's cells are separated by commas."""
    rows = zip(LETTERS, *(cells.split(",") for cells in values.values()), strict=True)
    return " ".join(",".join(row) for row in [("slide_id", *values), *rows])


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("milbench"), "handlers", [])
    caplog.set_level(logging.INFO, "milbench")
    return caplog


@pytest.mark.parametrize(
    "text",
    [
        ",train,val,test 0,a,e,g 1,b,f,h 2,c,, 3,d,,",
        "My_split  Testing;Training;Validation g.svs;a.svs;e.svs h.svs;b.svs;f.svs ;c.svs; nan;slides/d.svs;",
        ",train,train_label,val,val_label,test,test_label 0,a,0,e,0,g,0 1,b,1,f,1,h,1 2,c,0,,,, 3,d,1,,,,",
        columns(train="True,True,True,True,False,False,False,False", val="0,0,0,0,1,1,0,0", test=",,,,,,x,x").replace(
            "slide_id", ""
        ),
        columns(fold="train,train,Train,training,val,valid,Holdout,Hold-out"),
        columns(partition="train,train,train,train,dev,dev,external,external"),
        columns(cohort="discovery,discovery,trainval,trainval,val,val,eval,eval"),
        columns(is_val="0,0,0,0,1,1,0,0", held_out_flag="0,0,0,0,0,0,1,1"),
        columns(**{"Val?": "0,0,0,0,1,1,0,0", "Hold-out?": "0,0,0,0,0,0,1,1"}),
        ",wsi,split 0,a,train 1,b,train 2,c,train 3,d,train 4,e,val 5,f,val 6,g,test 7,h,test",
        columns(anything="train,train,train,train,val,val,test,test"),
        columns(dataset="train,train,train,train,val,val,test,test"),
        columns(is_val="0,0,0,0,1,1,0,0", is_test="no,no,no,no,no,no,yes,yes"),
        columns(fold="0,0,0,0,0,0,0,0", role="train,train,train,train,val,val,test,test"),
        columns(fold="-1,-1,-1,-1,val,val,0,0"),
    ],
)
def test_one_split_however_it_is_written(said, text):
    assert read(text) == "abcd/ef/gh"
    assert "2 validation bags" in said.text and "WARNING" not in said.text


@pytest.mark.parametrize(
    "marks",
    [
        {"fold": "0,0,1,1,2,2,holdout,test"},
        {"fold": "0,0,1,1,2,2,,NA", "subset": "train,train,train,train,train,train,test,test"},
        {"kfold": "0,0,1,1,2,2,-1,-1", "is_test": "0,0,0,0,0,0,1,1"},
        {"split": "1,1,2,2,10,10,test,test"},
    ],
)
def test_held_out_bags_stay_out_of_the_folds(said, marks):
    assert read(columns(**marks)) == "cdef//ab abef//cd abcd//ef"
    assert "neither trained on nor tested: g, h" in said.text


@pytest.mark.parametrize(
    "marks",
    [
        {"fold": "0,0,1,1,-1,-1,-1.0,-1"},
        {"fold": "A,A,B,B,train,train,train,train"},
        {"fold": "0,0,1,1,0,0,1,1", "usage": ",,,,train,train,train,train"},
        {"fold": "0,0,1,1,0,0,1,1", "train_only": "0,0,0,0,1,1,1,1"},
        {"fold": "0,0,1,1,0,0,1,1", "subset": "cv,cv,cv,cv,train,train,train,train"},
    ],
)
def test_bags_for_training_alone_are_never_tested(said, marks):
    assert read(columns(**marks)) == "cdefgh//ab abefgh//cd"
    assert "leave bags out. Bags tested: 4 once, 4 never" in said.text


def test_other_layouts(said):
    per_fold = columns(
        fold_10="train,train,test,test,val,val,,", fold_2="test,test,train,train,train,train,train,train"
    )
    assert read(per_fold) == "cdefgh//ab ab/ef/cd"
    shared_test = "bag,fold,role a,0,train b,0,train c,0,val c,1,train b,1,train a,1,val g,,test"
    assert read(shared_test) == "ab/c/g bc/a/g" and "Folds 0 and 1 have identical" in said.text
    assert read(columns(fold="0,0,1,1,1,1,0,0", exclude="0,0,0,0,1,1,1,1")) == "cd//ab ab//cd"
    assert read(columns(fold="test1,test1,test1,test1,test2,test2,test2,test2")) == "efgh//abcd abcd//efgh"
    assert read(columns(fold="0,0,0,0,1,1,1,1", role="train,train,test,test,train,train,test,test")) == "ab//cd ef//gh"
    assert "its own rows alone" in said.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            columns(fold="0,0,1,1,2,2,0,1", subset="train,train,train,train,train,train,test,test"),
            "'subset' holds out 2",
        ),
        (columns(fold="0,0,0,1,1,1,0,1", holdout="0,0,0,0,0,0,1,1"), "'holdout' holds out 2"),
        (columns(fold="0,0,0,1,1,1,0,1", is_train="1,1,1,1,1,1,0,0"), "'is_train' holds out 2"),
        (columns(fold="0,0,0,1,1,1,0,1", subset="a,a,a,a,a,a,b,b"), "'a' is not a known role"),
        (columns(split="0,0,0,0,0,0,1,1"), "'0' is not a known role"),
        (columns(fold="A,A,A,B,B,B,test_b,test_b"), "'test_b' is no fold"),
        (columns(fold="0,0,0,1,1,1,1,NA"), "Row 9: 'NA' is no fold"),
        (columns(fold="0,0,0,1,1,1,1,two"), "'two' is no fold"),
        (columns(fold="0,0,0,1,1,1,1,"), "Row 9"),
        (columns(role="train,train,train,train,test,test,test,"), "Row 9 gives its bag no role"),
        (columns(role="train,train,train,train,val,val,val,val"), "use --test-role val"),
        (columns(train="1,1,1,1,1,0,0,0", test="0,0,0,0,1,1,1,1"), "e on both sides"),
        (columns(fold="0,0,0,0,1,1,1,1") + " a.svs,1", "a on both sides"),
        (columns(fold="0,0,0,0,1,1,1,1") + " h,holdout", "h on both sides, train and left out"),
        ("train,val,test a,c,d b,a,e", "a on both sides, train and validation"),
        ("train,test a,b c,d", "training bags of every class"),
        ("train,test x,y z,w", "has no bag x, z, y and 1 more. Its ids look like a, b"),
        (columns(label="0,1,0,1,0,1,0,1"), "Expected bag with fold or role"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_what_is_not_used_is_named(said):
    read(columns(fold="0,0,0,0,1,1,1,1", label="0,1,0,1,0,1,0,1", keep="1,1,1,1,1,1,0,0").replace(" h,", " z,"))
    assert "not read: 'keep'." in said.text and "does not list the bags h" in said.text
    assert "1 ids that cohort lacks, which are left out: z" in said.text


def test_overlapping_test_sets(said):
    tests = ("abcd", "abcd", "cdef")
    rows = [f"{bag},{fold},{'test' if bag in test else 'train'}" for fold, test in enumerate(tests) for bag in LETTERS]
    read(" ".join(["bag,fold,role", *rows]))
    assert "2 three times, 2 twice, 2 once, 2 never. Folds 0 and 1 have identical test sets" in said.text


def test_patients_on_both_sides_are_counted(said):
    assert read("train,val,test a,e,g b,f,h c,, d,,", cohort(groups=list("pqrsstpq"))) == "abcd/ef/gh"
    assert "training and test, which flatters the figures: 2 in its one split (p, q)" in said.text
    assert "training and validation: 1 in" in said.text and "validation and test" not in said.text


def test_ids_of_slides_and_of_patients():
    assert read("train,test 1,3.0 2,", cohort("123")) == "ab//c"
    assert read("train,test T.1,T.3.ndpi T.2,", cohort(["T.1.svs", "T.2.svs", "T.3.svs"])) == "ab//c"
    assert (
        read("train,test s2,s0 s1,", cohort("abc", slides=np.array([2, 1, 0]), slide_names=["s0", "s1", "s2"]))
        == "ab//c"
    )
    assert read("case_id,fold p,0 q,0 r,1 s,1", cohort(patients=list("ppqqrrss"))) == "efgh//abcd abcd//efgh"
    with pytest.raises(InputError, match="could be any of the bags"):
        read("train,test a,b", cohort(["a.svs", "a.tif", "b"]))


def test_a_folder_as_clam_writes_it():
    folder = Path("splits")
    folder.mkdir()
    for number, test in ((10, "e"), (2, "d"), (0, "c")):
        (folder / f"splits_{number}_bool.csv").write_text(f",train,val,test\na,1,0,0\nb,1,0,0\n{test},0,0,1\nh,0,1,0\n")
        (folder / f"splits_{number}_descriptor.csv").write_text(",train,val,test\ntumour,2,1,1\n")
        if number != 2:
            (folder / f"splits_{number}.csv").write_text(f",train,val,test\n0,a,h,{test}\n1,b,,\n")
    splits = read_splits(folder, cohort(), ReadOptions())
    assert spelt(splits) == "ab/h/c ab/h/d ab/h/e" and [split[:2] for split in splits] == [(0, 0), (0, 1), (0, 2)]
    with pytest.raises(InputError, match="only counts slides"):
        read_splits(folder / "splits_0_descriptor.csv", cohort(), ReadOptions())


@given(st.lists(st.permutations(range(2, 8)), min_size=1, max_size=4), st.integers(0, 2), st.integers(1, 2))
def test_saved_splits_are_read_back(orders, validated, repeats):
    dataset = cohort(["a\rb", "=1+1", "c,d", 'e"', "test", "x.svs", "x", "NA"])
    splits = [
        Split(
            repeat, fold, np.sort([0, 1, *order[4:]]), np.sort(order[:2]), np.sort(order[2 : 2 + validated]).astype(int)
        )
        for repeat in range(repeats)
        for fold, order in enumerate(orders)
    ]
    Path("s.csv").write_text(splits_csv([(dataset, splits)]), newline="")
    found = read_splits(Path("s.csv"), dataset, ReadOptions())
    assert spelt(found) == spelt(splits) and [split[:2] for split in found] == [split[:2] for split in splits]


def test_exported_splits_give_the_same_cell(cli, table):
    table.write_text(table.read_text().replace("b1,", "=1+1,"))
    first = cli(f"{RUN} --save-splits splits.csv --json").json()
    assert ",'=1+1," in Path("splits.csv").read_text()
    again = cli("run -m simplemil -d bags.csv --splits splits.csv --json")
    assert again.json() == first and "Training" not in again.err


def test_the_users_folds(cli, table):
    rows = [f"b{index};{'AB'[index % 2] if index < 4 else 'C' if index < 12 else 'D'}" for index in range(24)]
    Path("splits.csv").write_text("\n".join(["My folds", "Bag ID;Fold", *rows]))
    result = cli("run -m simplemil -d bags.csv --splits splits.csv --jobs 1")
    assert "have one class" in " ".join(result.out.split())


def test_two_test_sets_are_pooled_with_a_warning_but_eval_may_be_validation(said):
    assert read(columns(split="train,train,train,train,test,test,external,external")) == "abcd//efgh"
    assert "'test', 'external' are scored as one test set" in said.text
    with pytest.raises(InputError, match="'eval' could be a second one or the validation set"):
        read("train,eval,test a,e,g b,f,h")


NUMBERED = {"ids": "12345678", "patients": list("11223344")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("case_id,split 1,train 2,train 3,train 4,test", "abcdef//gh"),
        ("participant_id,outer_fold 1,0 2,0 3,1 4,1", "efgh//abcd abcd//efgh"),
        ("slide_id,split 1,train 2,train 3,train 4,test", "abc//d"),
        ("train,test 1,7 02,8.0 3, 4,", "abcd//gh"),
        (",wsi,fold 1,8,0 2,7,0 3,6,1 4,5,1", "ef//gh gh//ef"),
    ],
)
def test_numbered_slides_are_not_taken_for_numbered_patients(text, expected):
    assert read(text, cohort(**NUMBERED)) == expected


def test_numbers_that_fit_slides_and_patients_alike_are_refused():
    with pytest.raises(InputError, match="could name either slides or patients"):
        read("train,test 1,3 2,4", cohort(**NUMBERED))


def test_numbered_slides_lead_to_the_patients_that_they_were_merged_into():
    names = list("12345678")
    bags = Bags(np.ones((8, 1)), range(0, 9, 2), [0, 1, 0, 1], names[:4], slides=np.arange(8), slide_names=names)
    assert read("slide_id,split 3,test 4,test 5,train 7,train", Dataset(DatasetId("cohort"), bags)) == "cd//b"


def read_role(text, role):
    Path("s.csv").write_text(text.replace(" ", "\n"))
    return spelt(read_splits(Path("s.csv"), cohort(), ReadOptions(), role))


@pytest.mark.parametrize(
    ("text", "role", "expected"),
    [
        ("train,val a,e b,f c,g d,h", "val", "abcd//efgh"),
        ("train,val,test a,e,g b,f,h c,, d,,", "Validation", "abcd//ef"),
        (columns(fold_0="train," * 6 + "val,val", fold_1="val,val" + ",train" * 6), "val", "abcdef//gh cdefgh//ab"),
        ("train,test,external a,e,g b,f,h c,, d,,", "external", "abcd//gh"),
        (columns(role="train,train,train,train,eval,eval,test,test"), "test", "abcd//gh"),
        (columns(test="0,0,0,0,1,1,0,0", external="0,0,0,0,0,0,1,1"), "external", "abcd//gh"),
        (columns(fold="0,0,1,1,2,2,,", subset="train," * 6 + "test,test"), "test", "abcdef//gh"),
        (columns(fold="0,0,1,1,2,2,0,1", subset="train," * 6 + "test,test"), "test", "abcdef//gh"),
    ],
)
def test_the_role_that_is_named_is_scored_and_no_other_held_out_bag_is_trained_on(text, role, expected):
    assert read_role(text, role) == expected


@pytest.mark.parametrize(
    ("text", "role", "cause"),
    [
        ("train,val a,e b,f", None, "use --test-role val"),
        ("train,test a,e b,f", "val", "no validation bags"),
        ("train,test a,e b,f", "train", "--test-role is val"),
        ("train,test a,e b,f", "external", "no set called 'external'. Use --test-role test"),
        ("train,val,test a,e,a b,f,", "val", "on both sides"),
    ],
)
def test_a_role_that_cannot_be_scored_is_refused(text, role, cause):
    with pytest.raises(InputError, match=cause):
        read_role(text, role)


def test_test_bags_that_are_not_scored_are_noted(said):
    read_role("train,val,test a,e,g b,f,h c,, d,,", "val")
    assert "test bags are neither trained on nor scored" in said.text


@pytest.mark.parametrize(
    ("header", "row"), [("case_id,slide_id,fold,split\n", "p,{}.svs,3,x\n"), ("age,wsi\n", "50,{}\n"), ("", "{}\n")]
)
def test_a_subfolder_per_fold(header, row):
    for fold, sides in {"k=10": ("abcd", "ef", "gh"), "k=9": ("efgh", "cd", "ab")}.items():
        Path("folds", fold).mkdir(parents=True)
        for name, bags in zip(("train.csv", "val.csv", "test.csv.gz"), sides, strict=True):
            text = (header + "".join(map(row.format, bags))).encode()
            Path("folds", fold, name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    assert spelt(read_splits(Path("folds"), cohort(), ReadOptions())) == "efgh/cd/ab abcd/ef/gh"
    assert spelt(read_splits(Path("folds/k=9"), cohort(), ReadOptions(), "val")) == "efgh//cd"


SPY = """
class Spy:
    def fit(self, bags, y, groups=None, validation=None):
        shown = [*bags, *(validation[0] if validation else ())]
        with open("shown.txt", "a") as file:
            print(sorted(len(bag) - 1 for bag in shown), file=file)
        return self

    def decision_function(self, bags):
        return [float(len(bag)) for bag in bags]
"""


def test_no_fit_is_shown_the_validation_bags_that_are_scored():
    bags = Bags(np.ones((36, 1)), np.arange(9).cumsum(), np.arange(8) % 2, list(LETTERS))
    Path("s.csv").write_text("train,val,test\na,e,g\nb,f,h\nc,,\nd,,\n")
    Path("spy.py").write_text(SPY)
    for role, shown in ((None, [0, 1, 2, 3, 4, 5]), ("val", [0, 1, 2, 3])):
        Path("shown.txt").write_text("")
        rows = evaluate("spy.py:Spy", bags, splits="s.csv", test_role=role, jobs=1, results="results")
        assert rows["auc"].tolist() == [1.0]
        assert Path("shown.txt").read_text().splitlines() == [str(shown)]


def test_the_role_in_a_study_a_report_and_an_audit(cli):
    rows = [f"{bag},{place % 2},{place}\n" for place, bag in enumerate(LETTERS)]
    Path("t.csv").write_text("bag,label,x\n" + "".join(rows))
    Path("s.csv").write_text("train,val\na,e\nb,f\nc,g\nd,h\n")
    command = "-m size-only -d t.csv --jobs 1 --splits s.csv"
    cli(f"run {command}").refused("--test-role val")
    first = cli(f"run {command} --test-role val --save-study study.toml --json").json()
    assert cli("run --study study.toml --json").json()[0]["auc"] == first[0]["auc"] == 0.5
    assert "scored on its val bags" in " ".join(cli("report").out.split())
    assert cli(f"audit {command} --test-role val --json").json()[0]["honest"] == 0.5
