"""The coordinates that slideflow and torchmil keep in files of their own, beside the features."""

from pathlib import Path

_SLIDEFLOW_ENDING = ".index.npz"
_TORCHMIL_FOLDER = "coords"


def find_companion(features: Path) -> Path | None:
    """slideflow has SLIDE.index.npz beside SLIDE.pt. torchmil has coords/SLIDE.npy beside the folder `features`."""
    places = []
    if features.suffix == ".pt":
        places.append(features.with_suffix(_SLIDEFLOW_ENDING))
    if features.suffix == ".npy":
        folders = [folder for folder in features.absolute().parents[:2] if folder.name == "features"]
        places += [folder.with_name(_TORCHMIL_FOLDER) / features.name for folder in folders]
    return next((place for place in places if place.is_file()), None)


def is_companion(path: Path) -> bool:
    return path.name.endswith(_SLIDEFLOW_ENDING) or (path.suffix == ".npy" and path.parent.name == _TORCHMIL_FOLDER)
