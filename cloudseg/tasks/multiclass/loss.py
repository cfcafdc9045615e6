"""The loss's terms under a softmax."""

import torch
from segmentation_models_pytorch.losses import LovaszLoss
from torch.nn import functional as F

from cloudseg.models.losses import LossTerms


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
        share, labels = masks.max(1)
        softmax = LovaszLoss("multiclass", ignore_index=-1)
        # Image by image, since smp gives no scalar for an image whose pixels are all left out.
        pairs = zip(logits.split(1), labels.masked_fill(share == 0, -1).split(1))
        return torch.stack([softmax(scores, each).sum() for scores, each in pairs]).mean()
