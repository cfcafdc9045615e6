"""Run folders, behind typed records. Only this package knows their files, which docs/runs.md describes."""
