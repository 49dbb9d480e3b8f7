"""Saved models: an uncompressed .npz of plain arrays and one JSON description. Nothing is pickled."""

import json
import zipfile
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
from milbench.models.registry import name_of, registry
from milbench.models.scaling import Scaler
from milbench.models.solvers import Linear
from milbench.models.specs import is_built_in

FORMAT, VERSION = "milbench-model", 1


def _csr(data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _model(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Model:
    model = registry()[name].model(**parameters)
    model._check_parameters()
    model.__dict__.update(_fitted(state))
    return model


def _fitted(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name.endswith("_") and not name.startswith("_")}


# All that a file can cause to be built.
_BUILDERS: dict[str, Any] = {
    "dict": dict,
    "csr": _csr,
    "bags": Bags,
    "linear": Linear,
    "scaler": Scaler,
    "model": _model,
}


def _parts(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Model):
        state = _fitted(value.__dict__)
        return "model", {"name": name_of(type(value)), "parameters": value.get_params(), "state": state}
    if isinstance(value, Bags):
        return "bags", {"instances": value.instances, "offsets": value.offsets}
    if isinstance(value, Linear | Scaler):
        return type(value).__name__.lower(), vars(value)
    if sparse.issparse(value):
        return "csr", {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
    return "dict", value


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = np.array(value.tolist()) if value.dtype == object else value
        return {"array": name}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    kind, parts = _parts(value)
    return {"kind": kind, "parts": {name: _encode(part, arrays) for name, part in parts.items()}}


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    return _BUILDERS[value["kind"]](**{name: _decode(part, arrays) for name, part in value["parts"].items()})


def check_savable(model: Any) -> None:
    if not is_built_in(model):
        raise InputError("Only built-in models can be saved: opening your own would mean running its code.")


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted built-in model, with its scaling and its feature and class names."""
    check_savable(model)
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "milbench": __version__, "model": _encode(model, arrays)}
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load_model(path: str | Path) -> Model:
    """Read a model that `save_model` or `milbench train` wrote. No code in the file is run."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT or header["model"]["kind"] != "model":
                raise ValueError("it holds something else")
            if header["version"] <= VERSION:
                return _decode(header["model"], arrays)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not from `milbench train` ({describe(error)}).") from error
    raise InputError(
        f"{path} has format version {header['version']}; this milbench reads up to {VERSION}. Upgrade milbench."
    )
