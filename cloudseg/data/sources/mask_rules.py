"""The rules for mask values, under the path that released docs give for them."""

from cloudseg.data.labels.masks.mask_rules import RULES

__all__ = ["RULES"]
