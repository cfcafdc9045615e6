"""SOAP against AdamW, which it equals in a fixed basis and beats where inputs are correlated."""

import pytest
import torch

import cloudseg
from cloudseg.training.soap import Soap
from tests.helpers import same_weights


def fitted(make, steps, shape=(6, 12, 3, 3)):
    """A convolution's weights, and the share of its first loss that is left."""
    random = torch.Generator().manual_seed(0)
    mixing = torch.randn(shape[1], shape[1], generator=random) * torch.logspace(0, -2, shape[1])
    images = torch.einsum("ij,bjhw->bihw", mixing, torch.randn(16, shape[1], 8, 8, generator=random))
    wanted = torch.conv2d(images, torch.randn(shape, generator=random) / 3)
    weight = torch.zeros(shape, requires_grad=True)
    optimizer = make([weight])
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (torch.conv2d(images, weight) - wanted).square().mean()
        loss.backward()
        optimizer.step()
    return weight.detach(), loss.item() / wanted.square().mean().item()


@pytest.mark.parametrize("limit", [{"widest": 1}, {"largest": 1}])
def test_without_a_basis_it_is_adamw(limit):
    shared = {"lr": 0.01, "betas": (0.9, 0.99), "weight_decay": 0.3}
    ours, theirs = (
        fitted(make, 20)[0] for make in (lambda w: Soap(w, **shared, **limit), lambda w: torch.optim.AdamW(w, **shared))
    )
    assert torch.allclose(ours, theirs, atol=1e-6)


def test_it_fits_correlated_inputs_sooner():
    ours, theirs = (
        fitted(lambda w, kind=kind: kind(w, lr=0.02, weight_decay=0), 400)[1] for kind in (Soap, torch.optim.AdamW)
    )
    assert ours < theirs / 2


def test_a_run_with_a_head_start_resumes_exactly(tiny):
    command = *tiny, "trainer.optimizer=soap", "trainer.head_start=7", "trainer.head_start_images=6"
    cuts = [cloudseg.train(*command, "trainer.max_minutes=0").folder.fold(0).cut for _ in range(5)]
    assert cuts == [(step, 6) for step in range(1, 6)]
    run, unbroken = cloudseg.train(*command), cloudseg.train(*command, "output=unbroken")
    assert same_weights(run, unbroken) and not same_weights(run, cloudseg.train(*command, "trainer.head_start=8"))
