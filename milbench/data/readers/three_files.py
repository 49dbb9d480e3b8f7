"""A folder of data.csv (a row a feature), bagids.csv and labels.csv (a row an instance)."""

from pathlib import Path

import numpy as np

from milbench.data.options import ReadOptions
from milbench.data.readers.delimited import open_table, text_encoding, to_numbers
from milbench.data.readers.rows import Rows, without_ignored


def is_three_files(folder: Path) -> bool:
    return (folder / "data.csv").is_file() and (folder / "bagids.csv").is_file()


def read_three_files(folder: Path, options: ReadOptions) -> Rows:
    def lines(name: str) -> list[str]:
        return [line for line in (folder / name).read_text(text_encoding(options)).splitlines() if line.strip()]

    table = open_table(folder / "data.csv", options).body(0, ())
    values = to_numbers(table.set_axis(table.columns + 1, axis=1), options, "Correct it in data.csv.")
    labels = lines("labels.csv") if (folder / "labels.csv").exists() else None
    return without_ignored(Rows(values.to_numpy(np.float64).T, lines("bagids.csv"), labels), options)
