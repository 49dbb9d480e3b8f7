"""How `--help` lists a command's options: under which headings, and with what for their values."""

from typing import Any

_PANELS = {
    "What to run": "models datasets sweep names study",
    "Protocol": "folds repeats seed tune pooled splits test test_labels",
    "Reading the data": "labels sheet bag_column ignore_column layout skip_missing impute encoding decimal",
    "Targets and patients": "label_column task positive time_column event_column censored_column group_column merge_by",
    "Output": "json results force save_splits save_scores save_study",
    "Where it runs": "jobs timeout device scheduler cache mirror",
}
_PANEL_OF = {option: title for title, options in _PANELS.items() for option in options.split()}


def group_options(command: Any) -> None:
    """For the commands that read data, which have too many options for one list."""
    if any(option.name == "bag_column" for option in command.params):
        for option in command.params:
            if option.param_type_name == "option":
                option.rich_help_panel = _PANEL_OF.get(option.name)
        # Panels appear in the order of their first options.
        places = {name: place for place, name in enumerate(_PANEL_OF)}
        command.params.sort(key=lambda option: places.get(option.name, -1))


def name_values(command: Any) -> None:
    """typer would show Python's types, and so <bool> beside a flag that takes no value."""
    for option in command.params:
        if option.param_type_name == "option" and option.metavar is None:
            if option.is_flag:
                option.metavar = " "
            elif option.name.endswith("column"):
                option.metavar = "COLUMN"
