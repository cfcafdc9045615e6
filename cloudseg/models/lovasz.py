"""Lovász's extension of the Jaccard loss (Berman et al. 2018), for all images and classes at once."""

import torch


def lovasz_extension(errors: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """A loss for each row of (..., pixels). `errors` are not negative, and `truth` is 0 or 1.

    Each error is weighed by what its pixel adds to one minus the IoU, once all the larger errors are made.
    No shape depends on the values, so the host never waits for a GPU.
    """
    with torch.no_grad():
        order = errors.argsort(-1, descending=True)
        ranked = truth.gather(-1, order)
        area = ranked.sum(-1, keepdim=True)
        lost = 1 - (area - ranked.cumsum(-1)) / (area + (1 - ranked).cumsum(-1))
        weights = torch.empty_like(lost).scatter_(-1, order, lost.diff(prepend=torch.zeros_like(area)))
    return (errors * weights).sum(-1)
