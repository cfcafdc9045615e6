"""The table of tasks. Each has a folder, which nothing else imports. `base.py` says what a task owns."""

from functools import cache
from importlib import import_module

from cloudseg.tasks.base import Task

TASKS = ("multilabel", "multiclass", "instances", "objects")
"""The values of the key `task`, which are also the names of the folders. The first is the default."""


@cache
def task_named(name: str = TASKS[0]) -> Task:
    task: Task = import_module(f"cloudseg.tasks.{name}.task").TASK
    return task
