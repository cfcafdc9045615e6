# @package _global_
# Settings are planned from the data, the machine and the minutes. docs/auto.md says how.
