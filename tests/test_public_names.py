"""Every public name documents each of its parameters and has an example, which is run."""

import doctest
import inspect
import re

import pytest

import milbench

CALLABLES = [name for name in milbench.__all__ if name != "InputError"]


def undocumented(function, text):
    """The parameters that begin no line of the text, alone or in a list."""
    entries = re.findall(r"^\s*(\**\w+(?:, \**\w+)*)\s*:", text, re.MULTILINE)
    documented = {name.lstrip("*") for entry in entries for name in entry.split(", ")}
    return [name for name in inspect.signature(function).parameters if name not in documented]


def test_a_parameter_without_an_entry_is_found():
    assert undocumented(lambda first, second: None, "first : int\n    It comes before second.") == ["second"]


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_is_documented(name):
    public = getattr(milbench, name)
    assert undocumented(public, inspect.getdoc(public)) == []


@pytest.mark.parametrize("name", milbench.__all__)
def test_the_examples_give_what_they_show(name):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(getattr(milbench, name), name, extraglobs={"milbench": milbench}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0
