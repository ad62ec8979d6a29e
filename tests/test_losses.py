"""Each of the paper's equations against values worked out by hand, in NumPy and in torch."""

import numpy as np
import pytest
import torch

from edge_ilcoc.losses import Losses, classifier_contrastive, negative_suppression, scale_boundary

OWN = [0.05, 0.3, 1.1]
OLDER = [[1.0, 0.01], [0.1, 0.5], [0.6, 0.2]]  # a row for each own image, a column for each older head
NEGATIVES = [0.5, 4.0]


@pytest.fixture(params=[np.array, torch.tensor], ids=["numpy", "torch"])
def array(request):
    return request.param


def test_scale_boundary_counts_only_what_lies_outside_the_sphere(array):
    assert float(scale_boundary(array(OWN), 0.1)) == pytest.approx((0 + 0.2 + 1.0) / 3)


def test_scale_boundary_with_no_radius_is_the_mean_distance_of_ilpoc(array):
    assert float(scale_boundary(array(OWN), 0)) == pytest.approx(1.45 / 3)


def test_classifier_contrastive_counts_only_the_older_heads_that_win(array):
    by_image = [(0 + 0.04) / 2, (0.2 + 0) / 2, (0.5 + 0.9) / 2]
    assert float(classifier_contrastive(array(OWN), array(OLDER))) == pytest.approx(sum(by_image) / 3)


def test_negative_suppression_is_the_mean_score_of_the_negatives(array):
    assert float(negative_suppression(array(NEGATIVES))) == pytest.approx((2 + 0.25) / 2, rel=1e-5)


def test_a_negative_at_the_centre_costs_much_but_not_infinitely_much(array):
    assert float(negative_suppression(array([0.0]))) == pytest.approx(1e6)


def test_the_total_weighs_the_three_terms(array):
    losses = Losses.of(array(OWN), array(OLDER), array(NEGATIVES), 0.1)
    assert float(losses.total(5, 0.8)) == pytest.approx(0.4 + 5 * 0.82 / 3 + 0.8 * 1.125, rel=1e-5)


def test_weighing_by_shares_gives_one_mean_over_the_mixed_batch(array):
    by_image = [0 + 5 * 0.02, 0.2 + 5 * 0.1, 1.0 + 5 * 0.7, 0.8 * 2, 0.8 * 0.25]
    losses = Losses.of(array(OWN), array(OLDER), array(NEGATIVES), 0.1).weighted(3 / 5, 2 / 5)
    assert float(losses.total(5, 0.8)) == pytest.approx(sum(by_image) / 5, rel=1e-5)


def test_a_first_and_lone_class_has_only_its_own_term(array):
    losses = Losses.of(array(OWN), array(OLDER)[:, :0], array(NEGATIVES)[:0], 0.1).as_floats()
    assert losses == Losses(pytest.approx(0.4), 0, 0)


def test_a_batch_of_only_negatives_has_only_their_term(array):
    losses = Losses.of(array(OWN)[:0], array(OLDER)[:0], array(NEGATIVES), 0.1).as_floats()
    assert losses == Losses(0, 0, pytest.approx(1.125, rel=1e-5))


def test_the_gradient_draws_own_images_in_and_pushes_negatives_out():
    own, negatives = (torch.tensor(each, requires_grad=True) for each in (OWN, NEGATIVES))
    Losses.of(own, torch.tensor(OLDER), negatives, 0.1).total(1, 0.8).backward()
    assert own.grad.tolist() == pytest.approx([0 + 1 / 6, 1 / 3 + 1 / 6, 1 / 3 + 2 / 6])
    assert negatives.grad.tolist() == pytest.approx([-0.8 / 2 / 0.25, -0.8 / 2 / 16], rel=1e-4)


def test_the_losses_of_an_epoch_are_averaged_term_by_term():
    assert Losses.mean([Losses(1, 2, 3), Losses(3, 0, 5)]) == Losses(2, 1, 4)
