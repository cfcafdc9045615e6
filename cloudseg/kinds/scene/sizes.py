"""Whether images are large enough to be taken as scenes."""

import math
from functools import partial

from cloudseg.data.files import locate
from cloudseg.data.sources.source import Source
from cloudseg.system.errors import CloudsegError, result_or_error

_WORTH_DIVIDING = 512 * 512


def are_large(source: Source, pixels: int = _WORTH_DIVIDING) -> bool:
    """Whether the images have so many pixels on average."""
    if source.kind.axes != 2:
        return False
    headers = (result_or_error(partial(source.images.whole.header, name)) for name in source.images.ids)
    sizes = [each.size for each in headers if not isinstance(each, CloudsegError)]
    return sum(map(math.prod, sizes)) >= pixels * len(sizes) > 0


def needs_regions(source: Source) -> bool:
    """Whether there is just one image, which is large enough to be divided into folds."""
    data = source.data
    if data.regions is False or data.scenes is False or data.named_validation or data.frames > 1:
        return False
    is_alone = len(source.images.ids) - len(source.test_ids) == 1
    return is_alone and are_large(source) and not locate.find(data, "folds_file")
