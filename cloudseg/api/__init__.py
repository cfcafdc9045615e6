"""The commands as Python functions. They turn keywords into settings, and do no work of their own."""
