"""The shipped results of the built-in studies are of today's models and folds, and have no gap."""

from itertools import product

import numpy as np
import pytest

from milbench.data.catalogue.entries import suites
from milbench.folds import make_splits
from milbench.models.specs.parsing import parse_model
from milbench.models.specs.registry import groups
from milbench.models.specs.spec import changed_parameters
from milbench.results.reference import STUDY_PROTOCOL, read_explanation_reference, read_study_reference

REMEDY = "Run `benchmarks/reference.py --study pathology --study explanations`."


def test_the_pathology_board_has_no_gap():
    finished = {(cell.model, cell.dataset): cell for cell in read_study_reference() if cell.finished}
    models = [*groups()["slide"], "probe", "stats-forest", "auto", "minet", "attention", "size-only"]
    assert set(finished) == set(product(models, suites()["pathology"])), REMEDY
    for (model, _), cell in finished.items():
        assert cell.protocol == STUDY_PROTOCOL and "hardware" in cell.versions
        if model in groups()["slide"]:
            assert cell.n_parameters and cell.multiplications


def test_the_explanations_have_no_gap():
    shipped = {(cell.model, cell.dataset): cell for cell in read_explanation_reference()}
    models = [*groups()["slide"], "probe", "dpminn", "embedded", "misvm"]
    for model, dataset in product(models, ["tcga-needle", "digits", "birds"]):
        cell = shipped[model, dataset]
        kinds = {"single", "random", "norm"} if model == "probe" else {"own", "single", "random", "norm"}
        assert cell.finished, REMEDY
        assert all(set(fold.explanations) == kinds for fold in cell.folds.values()), REMEDY


@pytest.mark.parametrize("read", [read_study_reference, read_explanation_reference])
def test_parameters_revisions_and_folds_are_todays(read):
    shipped = [cell for cell in read() if cell.finished]
    assert shipped, REMEDY
    for cell in shipped:
        model = parse_model(cell.model).for_dataset(cell.dataset, cell.family).canonical()
        recorded = [cell.identity["revision"], cell.identity["parameters"]]
        assert recorded == [model.revision, changed_parameters(model)], f"{cell.model} on {cell.dataset}: {REMEDY}"
    for cell in {cell.dataset: cell for cell in shipped}.values():
        for split in make_splits(cell.labels, STUDY_PROTOCOL, cell.groups, cell.task):
            assert np.array_equal(split.test, cell.folds[split.repeat, split.fold].test), REMEDY
