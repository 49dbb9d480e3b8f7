"""Where each task is registered. It stands apart from `tasks`, so that `--help` can list them without loading numpy."""

# Of the tasks that recognise some targets, the first is taken.
TASK_CLASSES = {
    "binary": "milbench.tasks.binary:Binary",
    "multiclass": "milbench.tasks.multiclass:Multiclass",
    "regression": "milbench.tasks.regression:Regression",
    "survival": "milbench.tasks.survival:Survival",
}
TASK_NAMES = tuple(TASK_CLASSES)
