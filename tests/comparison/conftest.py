import pytest

import cloudseg


@pytest.fixture(scope="package")
def study(tiny, tmp_path_factory):
    output = tmp_path_factory.mktemp("study")
    for method in ("stride", "area"):
        for seed in (0, 1):
            cloudseg.train(*tiny, f"downsample={method}", f"seed={seed}", "fold=all", f"output={output}")
    return output
