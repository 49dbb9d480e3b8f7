from pathlib import Path

RUN = "run -m simplemil -d bags.csv --folds 3 --repeats 2 --jobs 1"


def test_exported_splits_give_the_same_cell(cli, table):
    table.write_text(table.read_text().replace("b1,", "=1+1,"))
    first = cli(f"{RUN} --save-splits splits.csv --json").json()
    assert ",'=1+1," in Path("splits.csv").read_text()
    again = cli("run -m simplemil -d bags.csv --splits splits.csv --json")
    assert again.json() == first and "Training" not in again.err


def test_the_users_folds(cli, table):
    def run(header, rows):
        Path("splits.csv").write_text("\n".join([header, *rows]))
        return cli("run -m simplemil -d bags.csv --splits splits.csv --jobs 1")

    rows = [f"b{index};{'AB'[index % 2] if index < 4 else 'C' if index < 12 else 'D'}" for index in range(24)]
    assert "have one class" in " ".join(run("My folds\nBag ID;Fold", rows).out.split())
    assert "does not list the bags b23" in run("bag;fold", rows[:-1]).err
    run("bag;fold", [*rows, "b99;A"]).refused("no bag b99")
    run("bag;fold", [*rows, "b0;B"]).refused("b0 on both sides")
    run("bag;fold", [*rows[:-1], "b23;NA"]).refused("Row 25: 'NA' is no fold")
    run("bag;fold", [*(f"b{index};{index % 3}" for index in range(23)), "b23;two"]).refused("'two' is no fold")
    roles = [f"b{index},{'Test' if index < 6 else 'training'}" for index in range(24)]
    assert run("bag,split", roles).code == 0
    run("bag,split", [*roles, "b0,train"]).refused("b0 on both sides")
    run("bag,split", [*roles, "b0,val"]).refused("not val")
