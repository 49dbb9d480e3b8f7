"""The HJA birdsong files of Briggs et al. 2012, as one species against the others."""

import csv
from pathlib import Path

import numpy as np

from milbench.bags import UNLABELLED, Bags
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import bags_from_rows, without_ignored
from milbench.errors import InputError

BIRDSONG_FILES = ("hja_birdsong_features.txt", "hja_birdsong_bag_labels.txt", "hja_birdsong_instance_labels.txt")
BROWN_CREEPER = 1
NOT_ANNOTATED = -1


def read_birdsong(folder: Path, options: ReadOptions) -> Bags:
    """A recording is positive if a Brown Creeper is among its species."""
    features_file, bags_file, instances_file = (folder / name for name in BIRDSONG_FILES)
    segments = np.loadtxt(features_file, delimiter=",", skiprows=1, ndmin=2)
    recordings = segments[:, 0].astype(int)
    annotations = np.loadtxt(instances_file, int, delimiter=",", skiprows=1, ndmin=2)
    if not np.array_equal(annotations[:, 0], recordings):
        raise InputError(f"{instances_file.name} does not follow {features_file.name} row for row.")
    species_heard = _species_by_recording(bags_file)
    if species_heard.keys() != set(recordings.tolist()):
        raise InputError(f"{bags_file.name} and {features_file.name} do not list the same recordings.")

    # Labels are matched by id. A widely copied table of this data matched them by position, and got 142 wrong.
    labels = np.array([BROWN_CREEPER in species_heard[recording] for recording in recordings.tolist()], int)
    species = annotations[:, 1]
    instance_labels = np.where(species == NOT_ANNOTATED, UNLABELLED, species == BROWN_CREEPER)
    features = without_ignored(segments[:, 1:], options)
    return bags_from_rows(features, recordings, labels, options, instance_labels=instance_labels)


def _species_by_recording(path: Path) -> dict[int, set[int]]:
    _header, *rows = csv.reader(path.read_text(encoding="ascii").splitlines())
    return {int(row[0]): set(map(int, row[1:])) for row in rows if row}
