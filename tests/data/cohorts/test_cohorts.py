"""A folder of slides and its sheets."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import InputError, load
from milbench.data.cache.bagfile import read_bags
from milbench.data.catalogue.sources import Sources
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions, TrainingSchema
from tests.conftest import require
from tests.samples import assert_same_bags, witness_bags, write_folder

BAGS = witness_bags(6)
SLIDES = "PATIENT,FILENAME\nann,b0.h5\nbob,b1.h5\nann,b2.h5\nbob,b3.h5\ncy,b4.h5\ndee,b5.h5\n"
PATIENTS = "PATIENT,grade\ndee,yes\ncy,no\nbob,yes\nann,no\n"


@pytest.fixture(autouse=True)
def folder(isolated):
    (write_folder(BAGS, Path("d"), "h5") / "labels.csv").unlink()


def read(*sheets, **options):
    paths = [Path(f"sheet{index}.csv") for index in range(len(sheets))]
    for path, text in zip(paths, sheets, strict=True):
        path.write_text(text)
    return load("d", labels=paths, **options)


def noted(bags, *words):
    return any(all(word in note for word in words) for note in bags.notes)


def test_a_warning_about_a_sheet_stays_a_warning():
    bags = read('slide,label,remark\nb0,0,"odd\nb2,0,x\nb3,1,end"\nb1,1,fine\n')
    assert bags.notes[0].startswith("Warning: sheet0.csv: a quoted cell in row 2")


@pytest.mark.parametrize("spelling", ["{}", "{}.svs", "{}.ome.TIFF", "/scans/{}.ndpi", "C:\\scans\\{}.h5", "{}.scan"])
def test_the_sheet_chooses_the_cohort_whatever_the_endings(spelling):
    found = read(f"slide_id,label\n{spelling.format('B3')},1\n{spelling.format('b0')},0\n")
    assert_same_bags(found, BAGS[[3, 0]])
    assert found.ids.tolist() == ["b3", "b0"] and noted(found, "not list", "b1, b2, b4, b5")


@pytest.mark.parametrize("name", ["s.tsv", "s.xlsx", "s.csv.zip"])
def test_kinds_of_sheet(name):
    frame = pd.DataFrame({"scan": BAGS.ids, "label": BAGS.labels})
    frame.to_csv("s.tsv", sep="\t")
    frame.to_excel("s.xlsx")
    with zipfile.ZipFile("s.csv.zip", "w") as archive:
        archive.writestr("../s.csv.zip", frame.to_csv())
    assert_same_bags(load("d", labels=name), BAGS)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b9,1", "without a file: b9"),
        ("b2,", "no label: b2"),
        ("b2,NA", "no label: b2"),
        (",1", "no bag id: 3"),
    ],
)
def test_gaps_are_refused_by_name_unless_skipped(row, cause):
    text = f"slide,label\nb0,0\n{row}\nb1,1\n"
    with pytest.raises(InputError, match=f"{cause}.*--skip-missing"):
        read(text)
    found = read(text, skip_missing=True)
    assert_same_bags(found, BAGS[:2])
    assert noted(found, "so left out (1)")


def test_only_endings_are_dropped_from_ids():
    for name in ("a.DX1", "a.DX2"):
        np.save(f"d/{name}.npy", np.ones((1, 5)))
    assert read("slide,label\na.DX2.svs,0\na.DX1.svs,1\n").ids.tolist() == ["a.DX2", "a.DX1"]
    with pytest.raises(InputError, match=r"without a file: b1\.DX2"):
        read("slide,label\nb0,0\nb1.DX2,1\n")


def test_folders_tell_namesakes_apart_and_nothing_else_may():
    write_folder(BAGS[:2], Path("e/left"))
    write_folder(other := witness_bags(2, seed=1), Path("e/right"))
    Path("s.csv").write_text("file,label\nx/left/b0.svs,0\nright/b0.svs,1\n")
    found = load("e", labels="s.csv")
    assert found.ids.tolist() == ["left/b0", "right/b0"] and found[1].tolist() == other[0].tolist()
    Path("s.csv").write_text("file,label\nb0,0\nb1,1\n")
    with pytest.raises(InputError, match=r"left/b0\.npy, right/b0\.npy could each be"):
        load("e", labels="s.csv")


@pytest.mark.parametrize("sheets", [(SLIDES, PATIENTS), (PATIENTS.replace("PATIENT", "case_id"), SLIDES)])
def test_two_sheets_are_joined(sheets):
    found = read(*sheets, label_column="grade")
    assert_same_bags(found, BAGS)
    assert found.groups.tolist() == found.patients.tolist() == ["ann", "bob", "ann", "bob", "cy", "dee"]


def test_patients_without_slides_or_labels():
    found = read(SLIDES, PATIENTS + "eve,\nfay,yes\nbob,yes\n", label_column="grade")
    assert len(found) == 6 and noted(found, "left out", "eve, fay")
    for patients in (PATIENTS.replace("ann,no", "ann,"), PATIENTS.replace("ann,no\n", "")):
        with pytest.raises(InputError, match=r"no label: b0\.h5, b2\.h5"):
            read(SLIDES, patients, label_column="grade")
        assert_same_bags(read(SLIDES, patients, label_column="grade", skip_missing=True), BAGS[[1, 3, 4, 5]])


@pytest.mark.parametrize(
    ("sheets", "options", "cause"),
    [
        ((SLIDES, PATIENTS + "bob,no\n"), {}, "gives bob several rows that differ in 'grade'"),
        (("slide,patient,grade\nb0,ann,yes\nb1,bob,yes\n", PATIENTS), {}, "disagree on 'grade' for ann"),
        ((SLIDES, "who,grade\nann,no\n"), {}, "share no single column"),
        ((SLIDES, "PATIENT,grade\nzed,no\n"), {}, "no 'PATIENT' in common"),
        ((PATIENTS,), {}, "no file is named.*another --labels"),
        (("slide,grade\nb0.svs,0\nb0.tif,1\n",), {}, "gives b0.h5 several rows that differ in 'grade'"),
        (("slide,file,grade\nb0,b1,0\nb1,b0,1\n",), {}, "could each name the files"),
        ((SLIDES, PATIENTS), {"bag_column": "patient"}, "--merge-by PATIENT.*--patient-column PATIENT"),
        (("slide,case,grade\nb0,a,0\nb1,a,1\nb2,c,1\n",), {"merge_by": "case"}, r"\(b0\) and .*\(b1\).*conflict"),
    ],
)
def test_refusals(sheets, options, cause):
    with pytest.raises(InputError, match=cause):
        read(*sheets, label_column="grade", **options)


@pytest.mark.parametrize("limit", [100, 2**28])
def test_merging_keeps_each_instances_slide_and_place(limit, monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", limit)
    apart = read(SLIDES, PATIENTS, label_column="grade")[[0, 2, 1, 3, 4, 5]]
    found = read(SLIDES, PATIENTS, label_column="grade", merge_by="patient", bag_column="patient")
    assert (found.ids.tolist(), found.labels.tolist()) == (["ann", "bob", "cy", "dee"], [0, 1, 0, 1])
    assert found.sizes.tolist() == [apart.sizes[:2].sum(), apart.sizes[2:4].sum(), *apart.sizes[4:]]
    np.testing.assert_array_equal(found.instances, apart.instances)
    np.testing.assert_array_equal(found.coords, apart.coords)
    np.testing.assert_array_equal(np.array(found.slide_names)[found.slides], np.repeat(apart.ids, apart.sizes))
    if limit == 100:
        file = open_dataset(found, ReadOptions(), Sources()).file
        np.testing.assert_array_equal(read_bags(file, verify=False).sizes, found.sizes)


def test_names_tell_labels_and_sheets_apart():
    text = "slide,case,label,kind\n" + "".join(f"b{n},c{n},{n % 2},{'abc'[n % 3]}\n" for n in range(6))
    for path in ("d/labels.csv", "clinical.csv"):
        Path(path).write_text(text)
    choices = {
        "d": {},
        "d:kind=a": {"label_column": "kind", "positive": "a"},
        "d:kind=b": {"label_column": "kind", "positive": "b"},
        "d:clinical": {"label_files": ("clinical.csv",)},
        "d:clinical,per-case": {"label_files": ("clinical.csv",), "merge_by": "case"},
    }
    datasets = [open_dataset("d", ReadOptions(**options), Sources()) for options in choices.values()]
    assert [dataset.name for dataset in datasets] == list(choices)
    assert {dataset.id.cohort for dataset in datasets} == {"d"} and len({dataset.source for dataset in datasets}) == 5
    assert set(datasets[3].inputs) == {Path("clinical.csv"), *Path("d").glob("*.h5")}


def test_labels_are_for_folders(table):
    with pytest.raises(InputError, match="--labels is for a folder"):
        load(table, labels="s.csv")


NO_AND_YES = TrainingSchema(classes=("no", "yes"))


def test_remembered_options_serve_data_that_lacks_their_columns():
    trained = ReadOptions(
        label_files=("x.csv",), label_column="grade", merge_by="patient", ignore_columns=("2",), skip_missing=True
    )
    remembered = json.loads(json.dumps(trained.remembered())) | {"later": 1}
    assert "x.csv" not in str(remembered)
    assert ReadOptions(label_column="other").for_prediction(NO_AND_YES, remembered).label_column == "other"

    def scored(*sheet):
        Path("s.csv").write_text("".join(sheet))
        given = ReadOptions(label_files=("s.csv",) if sheet else ())
        return open_dataset("d", given.for_prediction(NO_AND_YES, remembered), Sources()).bags

    assert (len(scored()), scored().n_features) == (6, 4) and noted(scored(), "each file is a bag")
    assert scored(SLIDES).ids.tolist() == ["ann", "bob", "cy", "dee"]
    assert len(scored("slide,grade\nb0,no\nb1,\nb9,yes\n")) == 2
    assert scored("slide,label\nb0,no\nb1,yes\n").labels is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.csv", "scan,u,v\na,1,2\nb,3,4\n"),
        ("new.csv", "bag,u,v\na,1,2\nb,3,4\n"),
        ("new.csv", "scan,who,remark,grade,u,v\nx,a,,no,1,2\ny,b,ok,yes,3,4\n"),
        ("new.data", "0,a,1,2\n1,b,3,4\n"),
    ],
)
def test_remembered_options_serve_tables_too(name, text):
    trained = ReadOptions(
        bag_column="scan", label_column="grade", group_column="site", merge_by="who", ignore_columns=("remark",)
    )
    Path(name).write_text(text)
    options = ReadOptions().for_prediction(NO_AND_YES, trained.remembered())
    found = open_dataset(name, options, Sources()).bags
    assert (found.ids.tolist(), found.instances.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


def test_a_remembered_layout_gives_way_to_a_header(table):
    options = ReadOptions().for_prediction(TrainingSchema(), {"layout": "label-bag-csv"})
    pd.read_csv(table).to_parquet("bags.parquet")
    for path in (table, "bags.parquet"):
        assert open_dataset(path, options, Sources()).bags.feature_names[0] == "f0"


@pytest.mark.parametrize(
    ("name", "sheet", "positive", "counts"),
    [("nsclc", "lung", "LUSC", (958, 466, 862, 42_095)), ("rcc", "kidney", "CCRCC", (905, 498, 866, 37_728))],
)
def test_the_real_cohorts(mirror, name, sheet, positive, counts):
    folder = mirror / f"tcga-{name}"
    require(folder.is_dir(), f"needs {folder}")
    bags = load(folder, labels=folder / f"tcga_{sheet}_subset.csv.zip", label_column="oncotree_code", positive=positive)
    assert (len(bags), bags.labels.sum(), len(set(bags.groups)), bags.n_instances) == counts


def sheet_of(**columns):
    return pd.DataFrame({"slide": BAGS.ids, "label": BAGS.labels} | columns).to_csv(index=False)


@pytest.mark.parametrize("name", ["Patient Identifier", "Case #", "Patient (ID)", "pt_id", "cases.submitter_id"])
def test_patient_columns_as_databases_name_them(name):
    assert read(sheet_of(**{name: list("ababcd")})).groups.tolist() == list("ababcd")


def test_a_tumours_stage_is_no_patient():
    assert read(sheet_of(pT=list("121234"))).groups is None


@pytest.mark.parametrize("options", [{}, {"group_column": "patient"}])
def test_a_retyped_patient_is_one_patient(options):
    found = read(sheet_of(patient=["P1", "007", "p1", "7.0", "70", "7"]), **options)
    assert found.groups.tolist() == ["P1", "007", "P1", "007", "70", "007"]


def test_a_column_that_behaves_like_patients_gets_a_warning():
    bags = witness_bags(24)
    (write_folder(bags, Path("e")) / "labels.csv").unlink()
    frame = pd.DataFrame({"slide": bags.ids, "label": bags.labels, "age": np.arange(24) // 2})
    frame.to_csv("s.csv", index=False)
    assert not noted(load("e", labels="s.csv"), "Warning")
    frame.assign(Kennung=np.arange(24) % 12).to_csv("s.csv", index=False)
    assert noted(load("e", labels="s.csv"), "Warning", "--patient-column Kennung")
    assert not noted(load("e", labels="s.csv", group_column="none"), "Warning")


def test_ids_that_a_spreadsheet_made_into_numbers():
    write_folder(BAGS, Path("e"))
    for number, name in enumerate(BAGS.ids):
        Path(f"e/{name}.npy").rename(f"e/00{number}.npy")
    Path("s.csv").write_text("slide,patient\n3,098\n0.0,07\n")
    Path("p.csv").write_text("patient,label\n7,0\n98,1\n")
    found = load("e", labels=["s.csv", "p.csv"])
    assert_same_bags(found, BAGS[[3, 0]])
    assert noted(found, "p.csv is joined to s.csv on 'patient'")


def test_a_barcode_names_the_file_that_adds_a_uuid_to_it():
    Path("d/b0.h5").rename("d/TCGA-DX1.ED8ADE3B-D49B-403B-B4EB-BD11D91DD676.h5")
    assert_same_bags(read("slide,label\nTCGA-DX1,0\nb1,1\n"), BAGS[:2])


def test_cbioportals_comments_are_no_header():
    comments = "#Patient Identifier\tGrade\n#STRING\tSTRING\n"
    patients = comments + PATIENTS.replace("PATIENT,grade", "PATIENT_ID,GRADE").replace(",", "\t")
    assert_same_bags(read(SLIDES, patients, label_column="grade"), read(SLIDES, PATIENTS, label_column="grade"))


def test_a_row_number_called_id_decides_nothing():
    with pytest.raises(InputError, match="could match either 'id' or 'patient_id'"):
        read("id,patient_id,file\n1,1,b0\n2,1,b2\n3,2,b1\n4,3,b3\n", "id,label\n1,0\n2,1\n3,1\n4,0\n")
    for number in (1, 2):
        Path(f"d/b{number}.h5").rename(f"d/{number}.h5")
    with pytest.raises(InputError, match="'id', 'image' could each name the files"):
        read("id,image,label\n1,2.svs,0\n2,1.svs,1\n")


@pytest.mark.parametrize("gap", ["'--", "[Not Available]", "#VALUE!", "n.a.", "."])
def test_a_databases_mark_for_no_value_is_no_class(gap):
    found = read(sheet_of(label=["MSS", "MSI", gap, "MSI", "MSS", "MSI"]), positive="MSI", skip_missing=True)
    assert_same_bags(found, BAGS[[0, 1, 3, 4, 5]])


def test_grades_of_staining_are_classes():
    assert read(sheet_of(label=["--", "-", "+", "++", "--", "+"])).class_names == ["+", "++", "-", "--"]


def test_a_sheet_from_r_has_no_name_for_its_row_numbers():
    assert_same_bags(read('"slide" "label"\n"1" "b0" 0\n"2" "b1" 1\n'), BAGS[:2])
