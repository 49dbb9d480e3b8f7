"""Scoring new bags with a saved model, for `predict`."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from milbench.bags import Bags
from milbench.data.catalogue.sources import Sources
from milbench.data.checks.fingerprints import fingerprints
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions, TrainingSchema
from milbench.errors import some
from milbench.evaluation.planning import log_notes
from milbench.formats.models import version_2_fingerprints
from milbench.models.numerics.columns import match_columns

log = logging.getLogger(__name__)


def class_names(model: Any) -> list[str] | None:
    if model.classes_ is None:
        return None
    return list(model.class_names_ or map(str, model.classes_))


def open_new_bags(model: Any, data: str, options: ReadOptions, sources: Sources) -> Bags:
    """Read as the model's training data was, unless `options` says otherwise. Labels are not needed."""
    schema = TrainingSchema(
        task=model.task_,
        features=tuple(model.feature_names_ or ()),
        classes=tuple(class_names(model) or ()),
        labels=tuple(model.origin_.get("known_labels") or ()),
    )
    options = options.for_prediction(schema, model.origin_.get("reading", {}))
    options = replace(options, impute=model.impute)
    dataset = open_dataset(data, options, sources)
    bags = dataset.bags
    log_notes(dataset)
    if bool(model.feature_names_) != bool(bags.feature_names):
        log.warning("the model or the data has no column names, so columns are matched by position.")
    seen = _were_trained_on(model, bags)
    if seen.any():
        log.warning(
            "the model was trained on %d of these %d bags (%s), so their scores, and any metric, flatter it.",
            seen.sum(),
            len(bags),
            some(bags.ids[seen], 3),
        )
    return bags


def _were_trained_on(model: Any, bags: Bags) -> np.ndarray:
    """A truth value per bag. Only a model from `train` remembers any."""
    if "fingerprints" in model.origin_:
        if model.feature_names_ and bags.feature_names and bags.feature_names != model.feature_names_:
            bags = match_columns(bags, model.feature_names_)
        return np.isin(fingerprints(bags), model.origin_["fingerprints"])
    if "bags" in model.origin_:
        return np.isin(version_2_fingerprints(bags), model.origin_["bags"])
    return np.zeros(len(bags), bool)
