"""`precision=bf16`, against a plain loop under autocast."""

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus

from milbench import load_model, make_model, save_model
from milbench.models.contract import configured
from milbench.models.fitting import fit_folds
from milbench.models.trainers.pytorch.module_recipe import fitting
from tests.models.trainers.pytorch.test_recipe_options import Mean, uneven_folds
from tests.models.trainers.pytorch.test_waits import SLIDE_MODELS, TINY
from tests.samples import witness_bags


def plain_loop(model, bags, fold, autocast):
    module = model._new_module()
    optimiser = torch.optim.AdamW(module.parameters(), model.lr, weight_decay=model.weight_decay, fused=True)
    for order in fitting._orders(len(bags), model.epochs, fold.shared_seed):
        for bag in order[np.isin(order, fold.train)]:
            with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
                logit = module(torch.tensor(bags[bag]))[0]
            optimiser.zero_grad()
            softplus(-logit.float() if bags.labels[bag] else logit.float()).backward()
            optimiser.step()
    return module


def test_it_trains_as_a_plain_loop_under_autocast_and_scores_in_float32():
    bags = witness_bags(17)
    folds = uneven_folds(bags.labels)
    model = make_model(Mean, epochs=3, lr=0.05, patience=0, scale="none", precision="bf16")
    assert fitting.why_not_stacked(model, bags, bags.labels) == "precision=bf16"
    for fitted, fold in zip(fit_folds(model, bags, folds), folds, strict=True):
        assert {values.dtype for values in fitted.weights_.values()} == {np.dtype(np.float32)}
        gaps = {}
        for autocast in (True, False):
            module = plain_loop(fitted, bags, fold, autocast)
            scores = [module(torch.tensor(bag)).item() for bag in bags]
            gaps[autocast] = np.abs(fitted.decision_function(bags) - scores).max()
        assert gaps[True] < 1e-6 and gaps[False] > 1e-4


@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_a_slide_model_learns_much_as_in_float32(name):
    bags = witness_bags(8, sizes=(3, 9))
    sizes = {key: value for key, value in TINY.items() if key in make_model(name).get_params()}
    model = make_model(name, epochs=1, patience=0, **sizes)
    full = model.fit(bags, bags.labels).curves_["training"]
    half = configured(model, precision="bf16").fit(bags, bags.labels).curves_["training"]
    assert half != full and half == pytest.approx(full, rel=0.1)


def test_a_saved_model_keeps_it():
    bags = witness_bags(8)
    model = make_model("abmil:hidden=4,attention=2,epochs=1,precision=bf16").fit(bags, bags.labels)
    save_model(model, "model.milbench")
    loaded = load_model("model.milbench")
    assert loaded.precision == "bf16" and np.array_equal(loaded.decision_function(bags), model.decision_function(bags))


def test_a_constructors_own_precision_stays_its_own():
    class Rounding(Mean):
        def __init__(self, in_features, out_features, precision=2):
            super().__init__(in_features, out_features)
            self.precision = precision

    bags = witness_bags(8)
    model = make_model(Rounding, epochs=1, precision=5, milbench_precision="bf16").fit(bags, bags.labels)
    assert (model._module().precision, model.precision) == (5, "bf16")
