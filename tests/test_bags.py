import copy
import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from milbench import Bags
from milbench.bags import FIELDS, anonymous, content_hash, notes_of
from milbench.matrices import compact
from milbench.notes import Note, warning
from tests.samples import witness_bags


def test_every_keyword_is_a_declared_field():
    keywords = set(inspect.signature(Bags).parameters) - {"instances", "offsets", "notes"}
    assert keywords == {field.name for field in FIELDS}


def test_notes_are_records_that_show_as_texts():
    bags = Bags([[1]], [0, 1], notes=["read", "Warning: odd", Note("Warning: a column's name")])
    assert bags.notes == ["read", "Warning: odd", "Warning: a column's name"]
    assert notes_of(bags) == [Note("read"), warning("odd"), Note("Warning: a column's name")]
    bags.notes += ["more"]
    bags.notes.append("Warning: last")
    assert notes_of(copy.deepcopy(bags))[2:] == [Note("Warning: a column's name"), Note("more"), warning("last")]


def test_a_subset_keeps_everything_in_step():
    bags = witness_bags(6)
    subset = bags[[5, 2]]
    assert (subset.ids.tolist(), subset.labels.tolist()) == (["b5", "b2"], [1, 0])
    np.testing.assert_array_equal(subset.instances, np.concatenate([bags[5], bags[2]]))
    assert subset.instance_labels[: subset.sizes[0]].sum() == 1 == subset.instance_labels.sum()
    assert len(bags[bags.labels == 1]) == 3 == len(bags[1:4])
    np.testing.assert_array_equal(bags[-1], bags[5])


def test_sparse_bags_iterate_as_arrays():
    bags = Bags.from_arrays([sparse.csr_matrix(np.eye(3)), np.ones((2, 3))])
    assert [type(bag) for bag in bags] == [np.ndarray] * 2
    assert sparse.issparse(bags.instances)


def test_data_frames_are_matched_by_column_name():
    bags = Bags.from_arrays([pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [4], "a": [3]})])
    assert (bags.instances.tolist(), bags.feature_names) == ([[1, 2], [3, 4]], ["a", "b"])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ([], "no bags"),
        ([np.ones((1, 2)), np.ones((0, 2))], "Bag 1 is empty"),
        ([np.ones(3)], "2-D"),
        ([np.ones((1, 2)), np.ones((1, 3))], "Bag 1 has 3 features"),
        ([[["a"]]], "Bag 0"),
    ],
)
def test_bad_arrays_are_refused(arrays, cause):
    with pytest.raises(ValueError, match=cause):
        Bags.from_arrays(arrays)


def test_ninety_percent_zeros_is_sparse():
    assert sparse.issparse(compact(np.eye(10)))
    assert not sparse.issparse(compact(sparse.csr_array(np.eye(9))))


def test_the_hash_covers_values_sizes_and_labels():
    values = np.arange(8.0).reshape(4, 2)
    variants = [
        (values, [0, 2, 4], [0, 1]),
        (values + 1, [0, 2, 4], [0, 1]),
        (values, [0, 1, 4], [0, 1]),
        (values, [0, 2, 4], [1, 0]),
    ]
    assert len({content_hash(Bags(*variant)) for variant in variants}) == 4


def test_anonymous_leaves_the_original_alone():
    bags = witness_bags(4)
    bags.patients, bags.known_labels, bags.task = np.array(list("aabb")), ["0", "1"], "binary"
    hidden = anonymous(bags)
    assert (hidden.labels, hidden.patients, hidden.known_labels, hidden.task) == (None, None, None, "binary")
    assert bags[[3, 0]].patients.tolist() == ["b", "a"]
    assert bags.labels.tolist() == [0, 1, 0, 1]
