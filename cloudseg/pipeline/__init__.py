"""prepare -> folds -> train -> score -> submit, and the processes that do it."""
