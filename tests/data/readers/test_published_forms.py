import gzip
from pathlib import Path

import numpy as np
import pytest

from milbench import evaluate, load
from milbench.data.readers import bag_files, choosing
from milbench.errors import InputError
from milbench.notes import collecting
from milbench.tables import delimited

SHEET = "slide_id,label\n" + "".join(f"s{slide},{slide % 2}\n" for slide in range(4))
COORDS = np.array([[0, 512], [512, 512], [1024, 0]])


def pack(path, text):
    Path(path).write_bytes(gzip.compress(text.encode()))


def folder(save, name="d"):
    Path(name).mkdir(parents=True)
    Path(name, "labels.csv").write_text(SHEET)
    for slide in range(4):
        save(f"{name}/s{slide}", slide)
    return name


def packed_folder():
    folder(lambda stem, slide: pack(f"{stem}.tsv.gz", f"a\tb\n{slide}\t0.5\n" + "7\t8\n" * 99))
    Path("d/labels.csv").unlink()
    pack("d/labels.csv.gz", SHEET + "\n" * 200)
    pack("t.csv.gz", "bag,label,a\n" + "x,0,1.5\ny,1,2.5\n" * 50)


def test_packed_tables_sheets_and_bags():
    packed_folder()
    assert load("t.csv.gz")[1].ravel().tolist() == [2.5] * 50
    bags = load("d")
    assert bags.ids.tolist() == ["s0", "s1", "s2", "s3"]
    assert bags.labels.tolist() == [0, 1, 0, 1]
    assert bags[3][0].tolist() == [3, 0.5]


@pytest.mark.parametrize(
    ("module", "limit", "data"),
    [
        (choosing, "MAX_FILE_BYTES", "t.csv.gz"),
        (bag_files, "MAX_FILE_BYTES", "d"),
        (delimited, "MAX_SMALL_TABLE_BYTES", "d"),
    ],
)
def test_limits_count_what_is_unpacked(monkeypatch, module, limit, data):
    packed_folder()
    monkeypatch.setattr(module, limit, 150)
    with pytest.raises(InputError, match="unpacked"):
        load(data)


def test_a_packed_file_that_is_cut_short_is_refused():
    packed_folder()
    Path("t.csv.gz").write_bytes(Path("t.csv.gz").read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable gzip file"):
        load("t.csv.gz")


@pytest.mark.parametrize("kind", ["npy", "h5", "pt"])
def test_a_slide_that_is_one_vector(kind):
    def save(stem, slide):
        vector = np.arange(5.0) + slide
        if kind == "npy":
            np.save(stem, vector)
        elif kind == "h5":
            with pytest.importorskip("h5py").File(f"{stem}.h5", "w") as file:
                file.update({"features": vector, "coords": COORDS})
        else:
            torch = pytest.importorskip("torch")
            torch.save({"pooled": torch.tensor(vector)}, f"{stem}.pt")

    bags = load(folder(save))
    assert bags[2].tolist() == [[2, 3, 4, 5, 6]]
    assert bags.coords is None


def test_vectors_of_different_lengths_are_refused():
    with pytest.raises(InputError, match=r"one feature has the shape \(instances, 1\)"):
        load(folder(lambda stem, slide: np.save(stem, np.ones(3 + slide))))


def torchmil_features():
    return folder(lambda stem, slide: np.save(stem, np.full((3, 4), slide)), "root/features/features_UNI")


def add_torchmil_coordinates():
    Path("root/coords").mkdir()
    for slide in range(4):
        np.save(f"root/coords/s{slide}", COORDS + slide)


def test_torchmils_coordinates_are_read_unless_they_do_not_fit():
    features = torchmil_features()
    add_torchmil_coordinates()
    np.save("root/coords/s3", COORDS[:2])
    with collecting() as shown:
        bags = load(features)
    assert np.array_equal(bags.coords[3:6], COORDS + 1)
    assert np.isnan(bags.coords[9:]).all()
    assert any(note.is_warning and "s3.npy" in note.text for _, note in shown)


def test_slideflows_coordinates():
    torch = pytest.importorskip("torch")

    def save(stem, slide):
        torch.save(torch.ones(3, 4), f"{stem}.a.pt")
        np.savez(f"{stem}.a.index.npz", COORDS + slide)

    folder(save)
    Path("d/labels.csv").write_text(SHEET.replace(",0", ".a,0").replace(",1", ".a,1"))
    assert np.array_equal(load("d").coords[6:9], COORDS + 2)


def test_coordinates_beside_the_features_orphan_no_result_of_a_built_in_model():
    features = torchmil_features()
    evaluate("size-only", features, folds=2, repeats=1, jobs=1, results="results")
    stored = set(Path("results").rglob("*.json"))
    add_torchmil_coordinates()
    evaluate("size-only", features, folds=2, repeats=1, jobs=1, results="results")
    assert set(Path("results").rglob("*.json")) == stored


def test_a_later_pickle_protocol_is_not_called_damage():
    torch = pytest.importorskip("torch")
    folder(lambda stem, slide: torch.save(torch.ones(3, 4), f"{stem}.pt", pickle_protocol=4))
    with pytest.raises(InputError, match="saved with pickle protocol 4"):
        load("d")
