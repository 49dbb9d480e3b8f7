"""Saved models: an uncompressed .npz of plain arrays and one JSON description. Nothing is pickled."""

import json
import logging
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from milbench import __version__
from milbench.bags import Bags
from milbench.errors import InputError, describe
from milbench.files import replacing
from milbench.models.base import Model
from milbench.models.contract import configured
from milbench.models.numerics.scaling import Scaler
from milbench.models.numerics.solvers import Linear
from milbench.models.specs.parsing import choose_models
from milbench.models.specs.registry import is_built_in, name_of, registry
from milbench.models.specs.spec import resolved_parameters
from milbench.models.user.modules import UserModule

FORMAT, VERSION = "milbench-model", 2
# What every fitted model has, by its name in a file and its attribute. Each method's `saved` names the rest.
_COMMON = {
    "task": "task_",
    "classes": "classes_",
    "class_names": "class_names_",
    "features": "n_features_in_",
    "feature_names": "feature_names_",
    "scaler": "scaler_",
    "calibration": "calibration_",
    "one_per_class": "parts_",
}


def _csr(data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _state_names(model: Model) -> tuple[str, ...]:
    return () if model.parts_ else model.saved


def _built_in(method: str, **fields: Any) -> Model:
    return _fitted(registry()[method].model(), **fields)


def _users_module(named: Any, method: str, **fields: Any) -> Model:
    """The class comes from the user, who names it again. The file only says what it was called."""
    if named is None:
        raise InputError(
            f"The file holds the weights of your module {method}. Name its class with --model file.py:{method}."
        )
    (spec,) = choose_models([named])
    if not isinstance(spec.model, UserModule) or spec.own_class.__name__ != method:
        raise InputError(f"The file holds the weights of the module {method}, not of {spec.name}.")
    saved = resolved_parameters(configured(spec.model, **fields["parameters"]))
    if clash := [name for name in spec.given if resolved_parameters(spec.model)[name] != saved[name]]:
        raise InputError(f"The module was trained with {clash[0]}={saved[clash[0]]}. Name the class alone.")
    return _fitted(spec.model, **fields)


def _fitted(blank: Model, parameters: dict[str, Any], state: dict[str, Any], **common: Any) -> Model:
    model = configured(blank, **parameters)
    model._check_parameters()
    for name, attribute in _COMMON.items():
        setattr(model, attribute, common[name])
    for name in _state_names(model):
        setattr(model, f"{name}_", state[name])
    return model


def _from_version_1(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Model:
    """It listed every attribute under its own name, and knew two classes only."""
    added: dict[str, Any] = {"task_": "binary", "calibration_": None, "parts_": []}
    added |= {"outputs_": 1, "anchors_": np.empty(0), "offset_": -0.5, "unit_": 1.0}  # for the networks and the forests
    state = added | state
    common = {field: state[attribute] for field, attribute in _COMMON.items()}
    own = {attribute.removesuffix("_"): value for attribute, value in state.items()}
    return _built_in(name, parameters=parameters, state=own, **common)


# The records that are stored field by field.
_RECORDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "bags": (Bags, ("instances", "offsets")),
    "linear": (Linear, ("coefficients", "intercept")),
    "scaler": (Scaler, ("medians", "means", "deviations")),
}
# All that a file can cause to be built.
_BUILDERS: dict[str, Any] = {
    "dict": dict,
    "csr": _csr,
    "fitted": _built_in,
    "tuple": lambda items: tuple(items),
    "model": _from_version_1,
}
_BUILDERS |= {kind: record for kind, (record, _) in _RECORDS.items()}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.generic)


def _parts(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Model):
        kind, method = (
            ("fitted", name_of(type(value))) if is_built_in(value) else ("module", value._own_class().__name__)
        )
        # A default that is no plain value, such as a class of layer, is left to the module's code.
        described = {"method": method, "parameters": {k: v for k, v in value.get_params().items() if _is_plain(v)}}
        common = {name: getattr(value, attribute) for name, attribute in _COMMON.items()}
        return kind, described | common | {"state": {name: getattr(value, f"{name}_") for name in _state_names(value)}}
    for kind, (record, fields) in _RECORDS.items():
        if isinstance(value, record):
            return kind, {name: getattr(value, name) for name in fields}
    if isinstance(value, tuple):
        return "tuple", {"items": list(value)}
    if sparse.issparse(value):
        return "csr", {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
    return "dict", value


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = np.array(value.tolist()) if value.dtype == object else value
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    kind, parts = _parts(value)
    return {"kind": kind, "parts": {name: _encode(part, arrays) for name, part in parts.items()}}


def _decode(value: Any, arrays: Any, builders: dict[str, Any] = _BUILDERS) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, builders) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    return builders[value["kind"]](**{name: _decode(part, arrays, builders) for name, part in value["parts"].items()})


def check_savable(model: Any) -> None:
    if isinstance(model, UserModule):
        if odd := [name for name, value in model.arguments.items() if not _is_plain(value)]:
            raise InputError(f"The parameter {odd[0]} cannot be saved: only numbers, text and lists of them can.")
    elif not is_built_in(model):
        raise InputError("Only built-in models and torch modules can be saved: others hold more than plain arrays.")


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted built-in model or torch module, with its scaling and its feature and class names."""
    check_savable(model)
    check_is_fitted(model)
    if isinstance(model, UserModule) and not model.weights_say_all():
        logging.getLogger(__name__).warning(
            "%s keeps something that it needs outside its parameters and buffers, so the saved model will give other "
            "scores than the trained one. Keep it with register_buffer.",
            model._own_class().__name__,
        )
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "milbench": __version__, "model": _encode(model, arrays)}
    header["origin"] = _encode(getattr(model, "origin_", {}), arrays)
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load_model(path: str | Path, model: Any = None) -> Model:
    """Read a model that `save_model` or `milbench train` wrote. No code in the file is run.

    For a torch module of your own, `model` is its class, or a name such as "mine.py:Net".
    """
    builders = _BUILDERS | {"module": partial(_users_module, model)}
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("it holds something else")
            if header["version"] <= VERSION:
                if not isinstance(loaded := _decode(header["model"], arrays, builders), Model):
                    raise ValueError("it holds something else")
                loaded.origin_ = _decode(header.get("origin"), arrays) or {}
                if model is not None and is_built_in(loaded):
                    raise InputError(f"The file holds the built-in {name_of(type(loaded))}. Leave out --model.")
                return loaded
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not from `milbench train` ({describe(error)}).") from error
    raise InputError(
        f"{path} has format version {header['version']}; this milbench reads up to {VERSION}. Upgrade milbench."
    )
