"""The kind that data is unless another claims it."""

from collections import Counter
from dataclasses import replace

from cloudseg.config.limits import WITH_TILES, Limit
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.inspection.profile import ImageProfile, has_one_scale
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.base import OF_TWO_AXES, Kind
from cloudseg.system.errors import counted, some


class Images(Kind):
    name = noun = "image"
    limits = (
        *OF_TWO_AXES,
        Limit(
            "data.block data.margin data.skip_blank",
            "has no effect, since these images are read whole. data.scenes=true reads them by window",
        ),
    )
    lone_case_cure = f"A large image can be divided: add data.regions=true, with {WITH_TILES}."

    def completed_profile(self, profile: ImageProfile, catalog: Catalog) -> ImageProfile:
        return replace(profile, is_one_scale=has_one_scale(catalog))

    def describe(self, catalog: Catalog) -> list[str]:
        sizes = Counter(entry.size for entry in catalog.entries).most_common()
        return [f"{counted(len(catalog), 'image')}: {some(f'{show_size(size)} ({count:,})' for size, count in sizes)}"]


KIND = Images()
