"""The files of features in a folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from milbench import InputError, load
from tests.models.test_saving import Trap
from tests.samples import assert_same_bags, witness_bags, write_folder

BAGS = witness_bags(4)


def places(bag):
    return 256 * np.arange(2 * len(bag)).reshape(-1, 2)


def h5(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with pytest.importorskip("h5py").File(path.with_suffix(".h5"), "w") as file:
        file.update(arrays)


def pt(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path.with_suffix(".pt"), **options)


def csv(path, bag, header=True, **options):
    pd.DataFrame(bag).to_csv(path.with_suffix(".csv"), header=header, float_format="%.9e", **options)


def folder_of(write):
    folder = write_folder(BAGS, Path("d"))
    for name, bag in zip(BAGS.ids, BAGS, strict=True):
        (folder / f"{name}.npy").unlink()
        write(folder / name, bag)
    return folder


WITH_COORDINATES = {
    "stamp": lambda path, bag: h5(path, feats=bag, coords=places(bag)),
    "only matrix": lambda path, bag: h5(path, x=bag, coords=places(bag), scores=bag[:, 0]),
    "in a group": lambda path, bag: h5(path, **{"uni/features": bag, "coords": places(bag)}),
    "leading axis": lambda path, bag: h5(path, features=bag[None], coords=places(bag)[None]),
    "numpy in pt": lambda path, bag: pt(
        path, {"features": np.asfortranarray(bag.astype(">f8")), "coords": places(bag), "level": np.int64(0)}
    ),
    "patches beside features": lambda path, bag: (h5(path, coords=places(bag)), pt(path, torch.tensor(bag))),
    "clam": lambda path, bag: (
        h5(path.parent / "h5_files" / path.name, features=bag, coords=places(bag)),
        pt(path.parent / "pt_files" / path.name, torch.tensor(bag)),
    ),
    "trident": lambda path, bag: (
        h5(path.parent / "20x/features_uni" / path.name, features=bag, coords=places(bag)),
        h5(path.parent / "20x/patches" / f"{path.name}_patches", coords=places(bag)),
    ),
}
WITHOUT = {
    "bare numpy in pt": pt,
    "old pt": lambda path, bag: pt(path, bag, _use_new_zipfile_serialization=False),
    "middle axis": lambda path, bag: np.save(path, bag[:, None]),
    "slide's ending": lambda path, bag: np.save(f"{path}.svs.npy", bag),
    "csv": lambda path, bag: csv(path, bag, index=False),
    "csv numbered from 1": lambda path, bag: csv(path, bag, list("12345"), index=False),
    "csv with an index": csv,
    "csv with no header": lambda path, bag: csv(path, bag, False, index=False),
    "european csv": lambda path, bag: csv(path, bag, list("abcde"), index=False, sep=";", decimal=","),
}


@pytest.mark.parametrize("kind", WITH_COORDINATES | WITHOUT)
def test_features_as_tools_write_them(kind):
    found = load(folder_of((WITH_COORDINATES | WITHOUT)[kind]))
    assert_same_bags(found, BAGS)
    if kind in WITHOUT:
        assert found.coords is None
    else:
        np.testing.assert_array_equal(found.coords, np.concatenate([places(bag) for bag in BAGS]))


def test_pt_files_fill_in_for_missing_h5_files():
    write_folder(BAGS[[0, 2]], Path("d/h5_files"), "h5")
    write_folder(BAGS, Path("d/pt_files"), "pt")
    found = load("d")
    np.testing.assert_array_equal(found.instances, BAGS.instances)
    assert np.isnan(found[[1]].coords).all() and not np.isnan(found[[2]].coords).any()


def test_named_columns_are_matched_and_ignored_by_name():
    folder = folder_of(lambda path, bag: None)
    for name in BAGS.ids:
        (folder / f"{name}.csv").write_text("v,tile,u\n2,t1,1\n" if name == "b2" else "My slide\n\ntile,u,v\nt1,1,2\n")
    found = load(folder, ignore_columns="tile")
    assert (found.instances.tolist(), found.feature_names) == ([[1, 2]] * 4, ["u", "v"])
    (folder / "b3.csv").write_text("1,2\n")
    with pytest.raises(InputError, match=r"b3\.csv"):
        load(folder, ignore_columns="tile")


def cut(path):
    pt(path, torch.ones(40, 5))
    path.with_suffix(".pt").write_bytes(path.with_suffix(".pt").read_bytes()[:700])


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (cut, r"b0\.pt.*cut short or damaged"),
        (lambda path, bag=None: path.with_suffix(".pt").touch(), "cut short"),
        (lambda path: pt(path, Trap()), "could run code"),
        (lambda path: pt(path, {"features": np.array([[Trap()]])}), "could run code"),
        (lambda path: pt(path, np.array([[1, "a"]], object)), "no matrix"),
        (lambda path: h5(path, coords=np.ones((3, 2))), "coordinates but no features"),
        (lambda path: h5(path, a=np.ones((3, 4)), b=np.ones((3, 4))), "a, b could each be the features"),
        (lambda path: h5(path, features=np.ones((2, 3, 4))), r"shape is \(2, 3, 4\)"),
        (lambda path: h5(path, features=np.ones((2, 3)), coords=np.ones((3, 2))), "coords has shape"),
        (lambda path: (pt(path, torch.ones(1, 5)), np.save(path, np.ones((1, 5)))), "b0.npy, b0.pt could each be"),
        *(
            (lambda path, suffix=suffix: path.with_suffix(suffix).write_text(POINTER), "Git LFS pointer")
            for suffix in (".pt", ".h5", ".npy", ".csv")
        ),
    ],
)
def test_refusals(write, cause):
    with pytest.raises(InputError, match=cause):
        load(folder_of(lambda path, bag: write(path)))
    assert not Path("sprung").exists()


@pytest.mark.parametrize("header", [False, True])
def test_counts_that_look_like_a_header_are_judged_by_the_whole_folder(header):
    counts = [np.arange(6).reshape(2, 3) + shift for shift in range(len(BAGS))]
    rows = iter(counts)
    folder = folder_of(lambda path, bag: pd.DataFrame(next(rows)).to_csv(f"{path}.csv", header=header, index=False))
    assert [bag.tolist() for bag in load(folder)] == [bag.tolist() for bag in counts]


@pytest.mark.parametrize("options", [{}, {"skip_missing": True}])
def test_a_dead_link_that_the_sheet_lists_is_named_and_not_the_sheet(options):
    folder = write_folder(BAGS, Path("d"))
    link = folder / f"{BAGS.ids[0]}.npy"
    link.unlink()
    link.symlink_to("gone.npy")
    Path(folder / "labels.csv").rename("sheet.csv")
    with pytest.raises(InputError, match=f"{link.name} is a link to gone.npy"):
        load(folder, labels="sheet.csv", **options)
