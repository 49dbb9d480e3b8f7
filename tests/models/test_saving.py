import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from milbench import InputError, load_model, make_model, save_model
from tests.samples import witness_bags


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def rewritten(change):
    bags = witness_bags(8)
    save_model(make_model("bag-forest:trees=3").fit(bags, bags.labels), "model.npz")
    arrays = dict(np.load("model.npz"))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays, header["model"]["parts"]["state"]["parts"])
    np.savez("model.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return "model.npz"


def test_no_code_is_run():
    Path("pickled").write_bytes(pickle.dumps(Trap()))
    for path in ("pickled", rewritten(lambda header, arrays, state: arrays.update(array0=np.array([Trap()])))):
        with pytest.raises(InputError, match="damaged, or is not from"):
            load_model(path)
    assert not Path("sprung").exists()


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="format version 99"):
        load_model(rewritten(lambda header, arrays, state: header.update(version=99)))


def test_trees_that_point_outside_themselves_are_refused():
    def corrupt(header, arrays, state):
        arrays[state["nodes"]["array"]][0, 3] = 1e6

    with pytest.raises(InputError, match="trees are damaged"):
        load_model(rewritten(corrupt)).predict(witness_bags(2))
