"""Running a command line as a user would, and taking the options that its messages print."""

import re
import shlex
from pathlib import Path
from unittest.mock import patch

import numpy as np

from milbench.cli import invoke
from milbench.data.catalogue import describing


def write_slides(names, folder="features"):
    Path(folder).mkdir(exist_ok=True)
    for name in names:
        random = np.random.default_rng(list(name.encode()))
        np.save(f"{folder}/{name}.npy", random.normal(size=(3, 4)).astype(np.float32))


def opened(arguments):
    """The bags that a call of `milbench datasets` reads."""
    found = []
    open_dataset = describing.open_dataset

    def recording(*given):
        found.append(open_dataset(*given))
        return found[-1]

    with patch.object(describing, "open_dataset", recording):
        assert invoke(arguments) == 0
    return found[0].bags


def advised(message, after):
    """The options that follow these words in the message, as a shell would split them."""
    assert after in message, message
    words = shlex.shlex(message[message.index("--", message.index(after) + len(after)) :], posix=True)
    words.whitespace_split = True
    words.commenters = ""
    options = []
    while (flag := words.get_token()) and flag.startswith("--"):
        value = words.get_token()
        options += [flag, re.sub(r"[.,;]$", "", value)]
        if value != options[-1]:  # the sentence has ended
            break
    return options
