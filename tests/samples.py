"""Small bags whose right answer is known by construction."""

import numpy as np
import pytest
import torch

from milbench import Bags


def witness_bags(count=40, features=5, seed=0, shift=5.0, sizes=(2, 7)):
    """Noise, except that each odd bag has one instance shifted along the first two features."""
    rng = np.random.default_rng(seed)
    labels, arrays, marks = np.arange(count) % 2, [], []
    for label in labels:
        bag = rng.normal(size=(rng.integers(*sizes), features))
        mark = (np.arange(len(bag)) == rng.integers(len(bag))) * label
        bag[mark == 1, :2] += shift
        arrays.append(bag)
        marks.append(mark)
    ids = [f"b{index}" for index in range(count)]
    return Bags.from_arrays(arrays, labels, ids, instance_labels=np.concatenate(marks))


def sparse_bags(count=24, features=60, seed=0):
    """95% zeros. A positive bag has an instance with the first feature on."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    arrays = [rng.random((rng.integers(1, 12), features)) for _ in labels]
    arrays = [bag * (rng.random(bag.shape) < 0.04) for bag in arrays]
    for bag, label in zip(arrays, labels, strict=True):
        bag[:, 0] = 0
        bag[-1, 0] = 2 * label
    return Bags.from_arrays(arrays, labels)


def table_text(bags, names=("0", "1")):
    """The bags as a clean CSV."""
    lines = ["bag,label," + ",".join(f"f{index}" for index in range(bags.n_features))]
    for name, label, bag in zip(bags.ids, bags.labels, bags, strict=True):
        lines += [f"{name},{names[label]}," + ",".join(map(repr, row)) for row in bag.tolist()]
    return "\n".join(lines) + "\n"


def assert_same_bags(found, expected):
    np.testing.assert_array_equal(found.sizes, expected.sizes)
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_array_equal(np.concatenate(list(found)), np.concatenate(list(expected)))


def quick(name):
    """A model's name with settings that make it fast."""
    from milbench import make_model
    from milbench.models.specs.registry import groups

    settings = {"steps": 300, "epochs": 4, "trees": 30, "starts": 3, "rounds": 15}
    if name in groups()["slide"]:
        settings = {"epochs": 3, "hidden": 16, "attention": 8, "lr": 0.02}
    chosen = [f"{key}={value}" for key, value in settings.items() if key in make_model(name).get_params()]
    if not chosen:
        return name
    return name + ("," if ":" in name else ":") + ",".join(chosen)


def write_folder(bags, folder, kind="npy"):
    """One file per bag, and a labels.csv. The .h5 files have coordinates, as CLAM's do."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, bag in zip(bags.ids, bags, strict=True):
        path = folder / f"{name}.{kind}"
        if kind == "h5":
            with pytest.importorskip("h5py").File(path, "w") as file:
                file["features"], file["coords"] = bag, 256 * np.stack(np.divmod(np.arange(len(bag)), 3), axis=1)
        elif kind == "pt":
            torch.save(torch.tensor(bag), path)
        else:
            np.save(path, bag)
    rows = "".join(f"{name},{label}\n" for name, label in zip(bags.ids, bags.labels, strict=True))
    (folder / "labels.csv").write_text("bag,label\n" + rows)
    return folder
