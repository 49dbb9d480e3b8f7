"""The files and commands that a page of the manual gives."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Page:
    def __init__(self, name):
        text = (ROOT / "docs" / name).read_text(encoding="utf-8")
        self.files = dict(re.findall(r"as `(\w+\.\w+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL))
        lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines()
        self.commands = [shlex.split(line)[1:] for line in lines if line.startswith("milbench ")]

    def save_files(self):
        for name, content in self.files.items():
            Path(name).write_text(content)
