"""`datasets`, `models` and `--help`."""

import subprocess
import sys

import pytest


def test_the_catalogue_is_listed_without_a_download(cli):
    (row,) = cli("datasets musk2 --json").json()
    assert [row[key] for key in ("bags", "positive", "instances", "features", "cached")] == [102, 39, 6598, 166, False]
    assert "academic use" in cli("datasets web1").out and "talk.religion.misc" in cli("datasets").out


def test_each_task_is_listed(cli):
    corel, lung, count = cli("datasets corel10 tcga-nsclc-survival digits-count --json").json()
    assert [row["task"] for row in (corel, lung, count)] == ["multiclass", "survival", "regression"]
    assert [row["positive"] for row in (corel, lung, count)] == [None] * 3
    assert corel["classes"]["9"] == 100 and count["target_range"] == [0, 4] and 0 < lung["events"] < lung["bags"]
    assert "CCRCC 498" in cli("datasets tcga-rcc").out and max(map(len, cli("datasets").out.splitlines())) <= 80


def test_a_warning_among_the_notes_is_a_finding(cli, table):
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header + ",stamp", *(f"{row},{1.7e9 + n % 7}" for n, row in enumerate(rows))]))
    (row,) = cli("datasets bags.csv --json").json()
    assert "float32" in row["warnings"][0] and "float32" not in str(row["notes"])


def test_a_users_file_is_described_and_checked(cli, table):
    table.write_text(table.read_text() + "one,1,1,2,3,4,5\ntwo,0,1,2,3,4,5\n")
    text = cli("datasets bags.csv").out
    assert all(words in text for words in ("26 bags, 13 positive", "min 1", "max 6", "carry both labels"))


def test_models(cli):
    assert {"dpminn", "embedded-1-mean-after", "misvm-bag", "auto"} <= {
        row["name"] for row in cli("models --json").json()
    }
    assert all(
        words in cli("models dpminn").out for words in ("Yan", "Departures", "routing", "margin or cross-entropy")
    )
    assert max(map(len, (cli("models").out + cli("models misvm").out).splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        ("--help", "numpy"),
        ("run --help", "numpy"),
        ("fetch digits", "torch numba"),
        ("datasets bags.csv", "torch numba"),
        ("report -o r.html", "torch numba"),
    ],
)
def test_light_commands_stay_light(cli, table, command, heavy):
    cli("run -m dpminn:steps=1 -d bags.csv --folds 2 --repeats 1 --jobs 1")
    code = f"milbench.cli.invoke({command.split()}) or any(map(sys.modules.get, {heavy.split()}))"
    script = f"import sys, milbench.cli; sys.exit({code})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
