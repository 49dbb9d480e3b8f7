"""`milbench.load`, whose keywords and their descriptions come from the declared flags."""

import inspect
import textwrap
from collections.abc import Sequence
from pathlib import Path

from milbench.bags import Bags
from milbench.data.catalogue.sources import Sources
from milbench.data.flags import FLAGS
from milbench.data.loading import as_label_files, is_path, open_dataset
from milbench.data.options import ReadOptions
from milbench.data.units import groups_of
from milbench.flags import Flag

# `labels` has a wider meaning here than on the command line, so `load` declares it itself.
_KEYWORDS = {flag.keyword: flag for flag in FLAGS.values() if flag.keyword != "labels"}


def load(
    data: object,
    *,
    labels: object = None,
    allow_missing: bool = False,
    cache: str | Path | None = None,
    mirror: str | Path | None = None,
    **keywords: object,
) -> Bags:
    """Read a dataset. Each flag that says how data is read is a keyword here, with the same meaning.

    Parameters
    ----------
    data : str, path, DataFrame, Bags or list of matrices
        A name in the catalogue, a file, a folder with one file per bag, a DataFrame with one row per instance, or one
        (instances, features) matrix per bag.
    labels : array-like, path or list of paths, optional
        For matrices, Bags or a name in the catalogue: one label, number, or record of event and time per bag, in
        place of their own. For a folder: its sheet of labels, or several sheets to join.
    allow_missing : bool, default False
        Keep missing values, for a model with impute="median". Giving `impute` here does the same.
    cache : str or path, optional
        The dataset cache. Default: MILBENCH_CACHE, else the platform's.
    mirror : str or path, optional
        A folder or URL to get datasets from. Default: MILBENCH_MIRROR.
    {keywords}

    Returns
    -------
    Bags
        The bags, with their targets if the data has any. Their `notes` say how the data was understood.

    Examples
    --------
    >>> import pandas as pd
    >>> import milbench
    >>> table = pd.DataFrame({"scan": ["a", "a", "b"], "finding": ["ill", "ill", "well"], "size": [4.0, 9.0, 1.0]})
    >>> bags = milbench.load(table, bag_column="scan", label_column="finding", positive="ill")
    >>> bags.sizes.tolist(), bags.labels.tolist()
    ([2, 1], [1, 0])
    """
    for keyword in keywords:
        if keyword not in _KEYWORDS:
            raise TypeError(f"load() got an unexpected keyword argument {keyword!r}")
    if is_path(data):
        keywords["labels"] = as_label_files(labels)
    if allow_missing and keywords.get("impute") is None:
        keywords["impute"] = "median"
    options = ReadOptions.from_keywords(keywords).for_inspection()
    sources = Sources(cache, mirror)
    if labels is not None and isinstance(data, str) and not is_path(data):
        data = open_dataset(data, ReadOptions(), sources).bags  # the catalogue's bags, to be labelled anew
    bags = open_dataset(data, options, sources, labels).bags
    bags.groups = groups_of(bags)  # so that the caller's own folds keep each patient together too
    return bags


def _parameter(flag: Flag) -> inspect.Parameter:
    annotation: object = str | None
    if flag.is_switch:
        annotation = bool
    elif flag.repeats:
        annotation = str | Sequence[str]
    elif flag.name == "positive":
        annotation = str | Sequence[str] | None
    return inspect.Parameter(flag.keyword, inspect.Parameter.KEYWORD_ONLY, default=flag.default, annotation=annotation)


def _description(flag: Flag) -> str:
    kind = "str, optional"
    if flag.is_switch:
        kind = "bool, default False"
    elif flag.repeats or flag.name == "positive":  # `load` returns one dataset, and so takes one column of labels
        kind = "str or list of str, optional"
    return f"{flag.keyword} : {kind}\n" + textwrap.indent(f"As {flag.spelling}. {flag.help}", "    ")


def _spell_out_keywords() -> None:
    """For `help` and editors, put each keyword in the place of **keywords."""
    signature = inspect.signature(load)
    *parameters, _ = signature.parameters.values()
    parameters += [_parameter(flag) for flag in _KEYWORDS.values()]
    load.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    descriptions = "\n".join(_description(flag) for flag in _KEYWORDS.values())
    load.__doc__ = (inspect.getdoc(load) or "").replace("{keywords}", descriptions)


_spell_out_keywords()
