"""The option of every command that can use a GPU."""

from typing import Annotated

from typer import Option

Device = Annotated[str, Option(help="Where networks run: cpu, cuda, mps, or several: cuda:0,cuda:1.")]
