from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import Bags, InputError
from milbench.bags import is_streamed
from milbench.data.cache.bagfile import read_bags
from milbench.data.catalogue.sources import Sources
from milbench.data.cohorts.external import join_external
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions
from tests.samples import witness_bags, write_folder

HOME, AWAY = witness_bags(4), witness_bags(2, seed=1)
SHEET = "slide,kind\nx0,clear\nx1,papillary\n"


def joined(train, test, labels=None, **options):
    options = ReadOptions(**options)
    return join_external(open_dataset(train, options, Sources()), test, labels, options, Sources())


def folders(sheet=SHEET, away=AWAY, ids=("x0", "x1"), **options):
    rows = "b0,ann,clear\nb1,bob,papillary\nb2,ann,chromophobe\nb3,cy,papillary\n"
    (write_folder(HOME, Path("home"), "h5") / "labels.csv").write_text("slide,patient,kind\n" + rows)
    write_folder(Bags.from_arrays(away, [0, 1], ids), Path("away"))
    Path("sheet.csv").write_text(sheet)
    return joined("home", "away", ["sheet.csv"], label_column="kind", positive="papillary", **options)


@pytest.mark.parametrize("limit", [100, 2**28])
def test_the_test_bags_follow_the_training_bags(limit, monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", limit)
    dataset, other = folders(group_column="patient")
    bags = dataset.bags
    assert (len(other.bags), bags.labels.tolist(), bags.class_names) == (2, [0, 1] * 3, ["not papillary", "papillary"])
    assert bags.groups.tolist() == bags.patients.tolist() == ["ann", "bob", "ann", "cy", "x0", "x1"]
    assert "home" in dataset.name and "away" in dataset.name and Path("sheet.csv") in dataset.inputs
    np.testing.assert_array_equal(bags.instances, np.concatenate([HOME.instances, AWAY.instances]))
    assert is_streamed(bags) == (limit == 100) == (dataset.file is not None)
    if dataset.file:
        np.testing.assert_array_equal(read_bags(dataset.file, verify=False).coords, bags.coords)


def test_a_cohort_of_one_class_keeps_its_meaning():
    assert folders(SHEET.replace("clear", "papillary"))[0].bags.labels[4:].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sheet": SHEET.replace("clear", "ccRCC")}, "doesn't know the label 'ccRCC'"),
        ({"sheet": SHEET.replace("x1", "b3"), "ids": ("x0", "b3")}, "Slides in both.*: b3"),
        ({"sheet": "slide,case_id,kind\nx0,Ann,clear\nx1,dee,clear\n"}, "Patients in both.*: Ann"),
        ({"away": [AWAY[0], HOME[2][::-1]]}, "identical features.*x1 is b2"),
        ({"away": [bag[:, :3] for bag in AWAY]}, "3 features, and the training cohort 5"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=cause):
        folders(**changes)


@pytest.mark.parametrize("barcode", ["TCGA-AA-0001-01Z-DX2", "TCGA.AA.0001.01Z.DX2", "tcga_aa_0001_01z_dx2"])
def test_a_tcga_barcode_names_its_patient(barcode):
    train = Bags.from_arrays(AWAY, [0, 1], ["TCGA-AA-0001-01Z-DX1", "TCGA-AA-0002-01Z-DX1"])
    test = Bags.from_arrays(HOME[:2], [0, 1], [barcode, "TCGA-AA-0003-01Z-DX1"])
    with pytest.raises(InputError, match=r"Patients in both.*TCGA-AA-0001"):
        joined(train, test)


def test_columns_are_matched_by_name_and_row_numbers_may_repeat():
    train = pd.DataFrame({"bag": [1, 2], "label": [0, 1], "u": [1.0, 2], "v": [3.0, 4]})
    test = pd.DataFrame({"v": [7.0, 8], "u": [5.0, 6], "bag": [1, 2], "label": [1, 0]})
    bags = joined(train, test)[0].bags
    assert bags.instances.tolist() == [[1, 3], [2, 4], [5, 7], [6, 8]]
    assert len(set(bags.ids)) == len(set(bags.groups)) == 4
    with pytest.raises(InputError, match=r"Lacking: v\. Extra: w"):
        joined(train, test.rename(columns={"v": "w"}))


def test_the_other_cohort_may_have_another_name_for_its_patients():
    write_folder(HOME, Path("home"))
    write_folder(Bags.from_arrays(AWAY, [0, 1], ["x0", "x1"]), Path("away"))
    Path("home/labels.csv").write_text("slide,case_id,label\nb0,ann,0\nb1,bob,1\nb2,ann,0\n")
    Path("away/labels.csv").write_text("slide,Patient,label\nx0,cy,1\nx1,cy,1\n")
    assert joined("home", "away", merge_by="case_id")[0].bags.ids.tolist() == ["ann", "bob", "cy"]


def test_one_cohorts_decimal_comma_leaves_the_others_plain_csv_alone():
    Path("home.csv").write_text("bag;label;x\na;0;1,5\nb;1;2.000\n")
    Path("away.csv").write_text("bag,label,x\nc,0,1.250\nd,1,2.500\n")
    assert joined("home.csv", "away.csv", decimal=",")[0].bags.instances.ravel().tolist() == [1.5, 2000, 1.25, 2.5]


def test_a_borrowed_decimal_comma_is_pointed_out_where_it_alone_decides():
    Path("home.csv").write_text("bag;label;x\na;0;1,5\nb;1;2.000\n")
    Path("away.csv").write_text("bag;label;x\nc;0;1.250\nd;1;2.500\n")
    other = joined("home.csv", "away.csv", decimal=",")[1].bags
    assert other.instances.ravel().tolist() == [1250, 2500] and "as in the training data" in other.notes[0]


@pytest.mark.parametrize(
    ("sheet", "is_advised"),
    [
        ("slide,other\nx0,clear\nx1,papillary\n", True),
        ("slide,kind\nx0,odd\nx1,rare\n", True),
        ("slide,kind\nx0,clear\nx0,--positive\n--positive,clear\n", False),
    ],
)
def test_only_faults_in_the_options_for_targets_get_the_advice_to_train_and_predict(sheet, is_advised):
    with pytest.raises(InputError) as raised:
        folders(sheet)
    assert ("use train and then predict" in str(raised.value)) == is_advised
