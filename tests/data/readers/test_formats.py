import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

from milbench import Bags, InputError, load
from tests.models.test_saving import Trap
from tests.samples import assert_same_bags, table_text, witness_bags, write_folder


def frame(bags):
    return pd.read_csv(io.StringIO(table_text(bags)))


def cells(bags):
    array = np.empty((len(bags), 2), object)
    for row, bag, label in zip(array, bags, bags.labels, strict=True):
        row[0], row[1] = bag, 2 * label - 1
    return array


def arff(bags):
    features = "".join(f"  @ATTRIBUTE 'f {index}' numeric\n" for index in range(bags.n_features))
    header = "% a note\n@relation r\n@attribute id string\n@attribute bag relational\n"
    header += features + "@end bag\n@attribute class {0,1}\n@data\n"
    rows = ["\\n".join(",".join(map(repr, row)) for row in bag.tolist()) for bag in bags]
    return header + "".join(
        f'{name},"{text}",{label}\n' for name, text, label in zip(bags.ids, rows, bags.labels, strict=True)
    )


def andrews(bags):
    owner = np.repeat(np.arange(len(bags)), bags.sizes)
    return {
        "features": sparse.csc_array(bags.instances.astype(float)),
        "bag_ids": owner + 1,
        "labels": bags.labels[owner],
    }


def three_files(bags, folder):
    folder.mkdir()
    np.savetxt(folder / "data.csv", np.concatenate(list(bags)).T, "%.9e", "\t")
    for name, values in (("bagids.csv", bags.ids), ("labels.csv", bags.labels)):
        np.savetxt(folder / name, np.repeat(values, bags.sizes), "%s")
    return folder


def flat_arff(bags, sparse_rows=False):
    header = f"@relation r\n@attribute molecule {{{','.join(bags.ids)}}}\n"
    header += "".join(f"@attribute f{index} real\n" for index in range(bags.n_features))
    lines = [header + "@attribute activity {0,1}\n@data"]
    for name, label, bag in zip(bags.ids, bags.labels, bags, strict=True):
        for row in bag.tolist():
            values = [name, *row, label]
            kept = [f"{index} {value}" for index, value in enumerate(values) if value not in (0, bags.ids[0])]
            lines.append("{" + ", ".join(kept) + "}" if sparse_rows else ",".join(map(str, values)))
    return "\n".join(lines)


WRITERS = {
    "flat.arff": lambda bags, path: path.write_text(flat_arff(bags)),
    "sparse.arff": lambda bags, path: path.write_text(flat_arff(bags, sparse_rows=True)),
    "three-files": three_files,
    "csv": lambda bags, path: path.write_text(table_text(bags)),
    "tsv": lambda bags, path: frame(bags).to_csv(path, sep="\t", index=False),
    "european.csv": lambda bags, path: frame(bags).to_csv(path, sep=";", decimal=",", float_format="%.9e"),
    "parquet": lambda bags, path: frame(bags).to_parquet(path),
    "xlsx": lambda bags, path: frame(bags).to_excel(path),
    "arff": lambda bags, path: path.write_text(arff(bags)),
    "cells.mat": lambda bags, path: savemat(path, {"data": cells(bags)}),
    "labelled.mat": lambda bags, path: savemat(path, {"bags": cells(bags)[:, 0], "labels": bags.labels}),
    "andrews.mat": lambda bags, path: savemat(path, andrews(bags)),
    **{kind: lambda bags, path, kind=kind: write_folder(bags, path, kind) for kind in ("npy", "h5", "pt")},
}


@st.composite
def random_bags(draw):
    row = st.lists(
        st.floats(width=32, allow_nan=False, allow_infinity=False),
        min_size=(width := draw(st.integers(2, 4))),
        max_size=width,
    )
    arrays = draw(st.lists(st.lists(row, min_size=1, max_size=3), min_size=2, max_size=5))
    return Bags.from_arrays(arrays, np.arange(len(arrays)) % 2, [f"b{index}" for index in range(len(arrays))])


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=12)
@given(random_bags())
def test_what_is_written_is_read_back(kind, bags):
    path = Path(tempfile.mkdtemp(dir=".")) / f"data.{kind}"
    WRITERS[kind](bags, path)
    assert_same_bags(load(path), bags)


def test_three_files_may_have_capitals_empty_rows_and_trailing_separators():
    folder = three_files(bags := witness_bags(), Path("set"))
    for path in list(folder.iterdir()):
        text = "\n" + path.read_text().replace("\n", "\t\n") + ",,\n" * (path.name == "bagids.csv")
        path.rename(folder / path.name.title()).write_text(text)
    assert_same_bags(load(folder), bags)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("bagids.csv", lambda lines: [f"{n},{line}" for n, line in enumerate(lines)], "bagids.csv: Row 1 has several"),
        ("labels.csv", lambda lines: ["label", *lines], "labels.csv: it has .* rows, but data.csv has .* no header"),
        ("data.csv", lambda lines: ["My data", *lines], "data.csv: Row 1.*header"),
    ],
)
def test_three_files_with_an_index_or_a_header_are_refused(name, change, cause):
    path = three_files(witness_bags(), Path("set")) / name
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(InputError, match=cause):
        load("set")


def test_two_label_files_that_differ_in_case_are_refused():
    folder = three_files(witness_bags(), Path("set"))
    (folder / "Labels.csv").write_text("")
    with pytest.raises(InputError, match=r"Labels\.csv and labels\.csv"):
        load(folder)


def unordered(bags):
    return sorted((sorted(bag.tolist()), label) for bag, label in zip(bags, bags.labels, strict=True))


def test_musk1_is_the_same_in_every_format(mirror, formats):
    musk = load("musk1")
    for kind, write in WRITERS.items():
        write(musk, Path(f"musk.{kind}"))
    real = [
        mirror / "musk1/musk1.csv",
        *(formats / name for name in ("uci-clean1.data", "prtools-musk1.mat", "weka-musk1.arff")),
    ]
    for path in [*real, *(f"musk.{kind}" for kind in WRITERS)]:
        assert unordered(load(path)) == unordered(musk), path


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("prtools-fox.mat", (200, 100, 1320, 230)),
        ("andrews-fox.mat", (200, 100, 1320, 230)),
        ("weka-eastwest.arff", (20, 10, 213, 24)),
        ("weka-mutagenesis-atoms.arff", (188, 125, 1618, 10)),
    ],
)
def test_real_samples(formats, name, counts):
    bags = load(formats / name)
    assert (len(bags), bags.labels.sum(), bags.n_instances, bags.n_features) == counts


def test_python_objects():
    bags = witness_bags(6)
    for data in (list(bags), [sparse.csr_matrix(bag) for bag in bags], [pd.DataFrame(bag) for bag in bags]):
        assert_same_bags(load(data, labels=["no", "yes"] * 3), bags)
    with pytest.raises(InputError, match="Bag 2, instance 1, column 1"):
        load([[[1.0]], [[np.inf]]], labels=[0, 1])


def test_a_clam_folder():
    bags = witness_bags(4)
    write_folder(bags, Path("clam/h5_files"), "h5")
    rows = "".join(f"p{index // 2};b{index}.h5;{name}\n" for index, name in enumerate(["normal", "tumor"] * 2))
    Path("clam/Labels.csv").write_text("Cohort A\n\ncase_id; Slide_ID ;label\n" + rows)
    found = load("clam", positive="tumor", group_column="case_id")
    assert_same_bags(found, bags)
    assert found.groups.tolist() == ["p0", "p0", "p1", "p1"] and found.coords[1].tolist() == [0, 256]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("d/b1.npy").rename("d/b9.npy"), "Listed without a file: b1. Files not listed: b9"),
        (lambda: np.save("d/b1.npy", np.ones((0, 5))), "an empty bag: b1"),
        (lambda: np.save("d/b1.npy", np.ones((2, 4))), "b1.npy: it has 4 features"),
        (lambda: np.save("d/b1.npy", np.ones(4)), "b1.npy: it is a vector of 4"),
        (lambda: np.save("d/b1.npy", np.ones((2, 2, 5))), "b1.npy: expected a 2-D"),
        (lambda: np.save("d/b1.npy", np.full((1, 5), 1e300)), "Row 1, column 1.*beyond float32"),
        (lambda: np.save("d/b1.npy", np.array([[Trap()]])), "b1.npy: this is not a readable"),
        (lambda: (Path("d/b1.npy").unlink(), torch.save(Trap(), "d/b1.pt")), "b1.pt.*could run code"),
        (lambda: torch.save(torch.ones(1, 5), "d/b1.pt"), "could each be the bag"),
        (lambda: Path("d/labels.csv").write_text("bag,label\nb0,0\nb1,1\nb1,0\n"), "gives b1.npy several rows"),
    ],
)
def test_folder_refusals(spoil, cause):
    write_folder(witness_bags(2), Path("d"))
    spoil()
    with pytest.raises(InputError, match=cause):
        load("d")
    assert not Path("sprung").exists()


def test_matlab_and_arff_refusals():
    bags = witness_bags(2)
    empty = cells(bags)
    empty[1, 0] = np.zeros((0, 5))
    savemat("empty.mat", {"data": empty})
    savemat("other.mat", {"weights": np.ones(3)})
    Path("new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(600))
    Path("cut.mat").write_bytes(Path("empty.mat").read_bytes()[:200])
    Path("flat.arff").write_text("@relation r\n@attribute a numeric\n@data\n1\n")
    Path("short.arff").write_text(arff(bags) + 'c,"1,2",1\n')
    Path("word.arff").write_text(arff(bags) + 'c,"1,2,3,4,5\\n1,2,x,4,5",1\n')
    causes = {
        "empty.mat": "Bag 2 is empty",
        "other.mat": "variables are weights",
        "new.mat": "v7.3.*-v7",
        "cut.mat": "not a readable",
    }
    causes |= {
        "flat.arff": "relational",
        "short.arff": "2 values, not 5",
        "word.arff": "Row 15, instance 2, column 'f 2'",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(path)
