import pytest

from milbench import InputError, make_model
from milbench.models.specs.parsing import choose_models, parse_model


def test_parameters_are_typed():
    parameters = make_model(" DPMINN:routing=1, steps=2e3,Loss=Cross-Entropy,class_weight=none").get_params()
    assert [parameters[name] for name in ("routing", "steps", "loss", "class_weight")] == [
        1,
        2000,
        "cross-entropy",
        None,
    ]
    assert make_model("misvm:c=3,scale=none").get_params().items() >= {"C": 3.0, "scale": "none"}.items()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("dpmin", "Did you mean dpminn"),
        ("dpminn:rounting=2", "Did you mean routing"),
        ("dpminn:routing=0", "from 1 to 100"),
        ("dpminn:steps=1.5", "whole number"),
        ("dpminn:steps=1e12", "10,000,000"),
        ("dpminn:lr=nan", "lr must be"),
        ("dpminn:routing", "Cannot read"),
        ("dpminn:lr=1,lr=2", "once"),
        ("dpminn:preset=wolf", "Unknown preset"),
        ("mi-svm", "either of two"),
        ("all", "group"),
        ("embedded-1-max-after:layers=2", "already sets layers"),
        ("embedded:pooling=pnorm,position=after", "position=before"),
        ("nowhere.py:Net", "no file nowhere.py"),
    ],
)
def test_mistakes_are_named(spec, cause):
    with pytest.raises(InputError, match=cause):
        make_model(spec)


def test_the_two_svms_are_told_apart_by_case():
    assert [parse_model(name).name for name in ("mi-SVM", "MI-SVM", "MISVM")] == ["misvm", "misvm-bag", "misvm-bag"]


def test_a_preset_goes_under_what_the_user_set():
    def values(spec, *presets):
        model = parse_model(spec).for_dataset(*presets)
        return model.lr, model.weight_decay, model.steps

    assert values("dpminn", "birds") == (0.0005, 0.005, 10_000)
    assert values("attention", "sci.med", "newsgroups") == (0.001, 0.001, 5_000)
    assert values("dpminn:lr=0.0005", "fox") == (0.0005, 0.01, 10_000)
    assert values("dpminn:preset=fox,steps=7", "ucsb") == (0.001, 0.01, 7)


def test_groups_and_labels():
    assert len(choose_models(["embedded-all:steps=5", "embedded-1-max-after:steps=5"])) == 8
    objects = [make_model("dpminn:routing=2"), make_model("misvm"), make_model("misvm"), ("mine", "mind")]
    assert [choice.name for choice in choose_models(objects)] == ["dpminn:routing=2", "misvm", "misvm#2", "mine"]
