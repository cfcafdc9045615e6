"""The loss's terms under a softmax."""

import torch
from torch.nn import functional as F

from cloudseg.models.losses import LossTerms
from cloudseg.models.lovasz import lovasz_extension


class SoftmaxTerms(LossTerms):
    """The terms for one class a pixel. A pixel without any, such as one that the warp brings in, costs nothing."""

    def probabilities(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return logits.softmax(1) * masks.sum(1, keepdim=True)

    def bce(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, masks, self.weights)

    def focal(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        miss = (1 - logits.softmax(1)).clamp_min(1e-8)
        return F.cross_entropy(logits, masks * miss**self.config.gamma, self.weights)

    def lovasz(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """The mean over the classes that an image has."""
        share, labels = masks.flatten(2).max(1, keepdim=True)
        is_labelled = (share > 0).float()
        truth = torch.zeros_like(masks.flatten(2)).scatter_(1, labels, is_labelled)
        errors = (truth - logits.flatten(2).softmax(1)).abs() * is_labelled
        is_present = truth.amax(2)
        weights = is_present / is_present.sum(1, keepdim=True).clamp_min(1)
        rows = weights > 0 if logits.is_cpu else ...  # Sorting is slow on a CPU, and picking would hold up a GPU.
        return (lovasz_extension(errors[rows], truth[rows]) * weights[rows]).sum() / len(logits)
