"""The mathematics, against plain dense formulas."""

import ast

import numpy as np
import pytest

from edge_ilcoc.calibration import decision
from edge_ilcoc.calibration.heldout import leave_one_out
from edge_ilcoc.calibration.metric import MOST_FREEDOM, Pool
from edge_ilcoc.calibration.summary import Summary

from .conftest import ROOT


def cloud(seed, count, width=300):
    chance = np.random.default_rng(seed)
    return (chance.normal(size=width) + chance.normal(size=(count, width))).astype(np.float32) / 10


@pytest.mark.parametrize("cut", [1, 7, 19])
def test_merged_summaries_are_the_summary_of_all(cut):
    z = cloud(0, 20)
    merged, deviations = Summary.of(z[:cut]).merged(Summary.of(z[cut:])), z - z.mean(axis=0)
    assert merged.centre == pytest.approx(z.mean(axis=0), abs=1e-6)
    assert merged.scatter == pytest.approx((deviations**2).sum(axis=0), rel=1e-4)
    assert np.allclose(merged.directions.T @ merged.directions, deviations.T @ deviations, atol=1e-5)


def test_the_metric_inverts_the_pooled_covariance():
    clouds = [cloud(seed, 10) for seed in range(4)]
    pool = Pool.empty(300).plus([Summary.of(z) for z in clouds])
    deviations, directions, x = np.vstack([z - z.mean(axis=0) for z in clouds]), pool.directions(), cloud(9, 5)
    covariance = deviations.T @ deviations / (36 + 1) + np.diag(pool.diagonal(directions))
    expected = (x @ np.linalg.inv(covariance) * x).sum(axis=1)
    assert pool.metric(directions).length(x) == pytest.approx(expected, rel=1e-3)


def test_a_class_leaves_the_pool_as_it_found_it_and_a_huge_one_is_capped():
    small, huge = Summary.of(cloud(0, 10)), Summary.of(cloud(1, 250)).merged(Summary.of(cloud(1, 250)))
    alone, both = Pool.empty(300).plus([small]), Pool.empty(300).plus([huge, small])
    assert both.freedom == 9 + MOST_FREEDOM
    assert np.allclose(both.plus([huge], -1).sketch, alone.sketch, atol=1e-4)


def test_leave_one_out_matches_really_leaving_one_out():
    z, other = cloud(0, 12), Summary.of(cloud(1, 12))
    before = Pool.empty(300).plus([other])
    centres, counts = np.stack([z.mean(axis=0), other.centre]), np.array([12, 12], np.float32)
    (estimated,) = leave_one_out(before, before.plus([Summary.of(z)]), [(0, z)], centres, counts)
    for left in range(12):
        rest = Summary.of(np.delete(z, left, axis=0))
        pool = before.plus([rest])
        real = pool.metric(pool.directions()).length(z[left] - np.stack([rest.centre, other.centre]))
        assert estimated[left] == pytest.approx(real / [1 + 1 / 11, 1 + 1 / 12], rel=0.06)


def test_calibration_error_on_a_case_worked_by_hand():
    confidence, right = np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])
    assert decision.calibration_error(confidence, right) == pytest.approx(0.45)


def test_refitting_recovers_the_sharpness_and_the_share_turned_away():
    chance = np.random.default_rng(0)
    lead = chance.exponential(1, 5000)
    right = chance.random(5000) < 1 / (1 + np.exp(-2 * lead))
    assert decision.refit_sharpness(lambda k: 1 / (1 + np.exp(-k * lead)), right) == pytest.approx(2, rel=0.1)
    assert decision.refit_slack(chance.normal(1, 1, 5000), 0.05) == pytest.approx(1, abs=0.1)


def test_the_package_imports_nothing_from_the_rest():
    for path in (ROOT / "calibration").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert getattr(node, "level", 0) < 2 and "edge_ilcoc" not in ast.unparse(node)
