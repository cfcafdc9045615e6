"""Run folders, behind typed fields. Only this package knows their files; docs/runs.md describes them."""
