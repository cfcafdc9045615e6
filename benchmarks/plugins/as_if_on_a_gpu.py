"""cloudseg's command, told that training will leave the cores free."""

import runpy

from cloudseg import pipeline

pipeline._trains_on_a_gpu = lambda *arguments: True
runpy.run_module("cloudseg", run_name="__main__")
