import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import blinked, uniform
from point_sets import point_sets
from scipy.spatial.distance import cdist, pdist

import napari_density as nd
from napari_density.neighbours.balls import count_pairs

CORNER = np.array([[0, 0], [0, 4000], [1000, 4000], [1000, 1000], [4000, 1000], [4000, 0]])
BOX = np.array([[0, 0], [0, 2000], [2000, 2000], [2000, 0]])


@given(point_sets(dims=(1, 2, 3), ties=False), st.floats(0.5, 12), st.booleans())
def test_pairs_are_those_of_a_histogram_of_all_distances(points, reach, across):
    others = points[::2] + 0.3 if across else None
    distances = cdist(points, others) if across else pdist(points)
    expected = np.histogram(distances, 7, (0, reach))[0]
    assert np.array_equal(count_pairs(points, others, reach, 7), expected)


@pytest.mark.parametrize("dims", [2, 3])
def test_random_points_in_a_concave_region_have_a_g_of_one(dims):
    points = uniform(60_000, 0, dims, 4000) * [0.1, 1, 1][-dims:]
    table = nd.pair_correlation(points, region=CORNER, max_distance=800).table
    assert np.abs(table["g"][3:] - 1).max() < 0.03
    assert table["g"].between(table["g_low"], table["g_high"]).all()
    assert table["h"].between(table["h_low"], table["h_high"]).all()


@pytest.mark.parametrize("dims", [2, 3])
def test_a_thomas_process_matches_its_closed_form(dims):
    rng, side, spread, parents = np.random.default_rng(0), 6000, 40, 2000
    homes = np.repeat(uniform(parents, 1, dims, side), rng.poisson(15, parents), axis=0)
    table = nd.pair_correlation(rng.normal(homes, spread) % side, max_distance=300).table[2:]
    peak = side**dims / parents / (4 * np.pi * spread**2) ** (dims / 2)
    expected = 1 + peak * np.exp(-(table["distance"] ** 2) / (4 * spread**2))
    np.testing.assert_allclose(table["g"], expected, rtol=0.15 if dims == 3 else 0.05)


def test_chance_leaves_the_envelope_rarely_but_comes_near_it():
    tables = [nd.pair_correlation(uniform(800, s), region=BOX).table for s in range(20)]
    reached = [((t["g"] - 1) / (t["g_high"] - 1)).abs().max() for t in tables]
    assert np.sum(np.array(reached) > 1) <= 3 and np.median(reached) > 0.55


def test_cells_of_unlike_density_are_not_taken_for_clustering():
    points = np.vstack([uniform(1000, 0), uniform(9000, 1) + np.array([0, 2000])])
    report = nd.pair_correlation(points, region=[BOX, BOX + np.array([0, 2000])], max_distance=400)
    assert report.table["g"].median() == pytest.approx(1, abs=0.02)
    assert nd.pair_correlation(points, max_distance=400).table["g"].median() > 1.4


def test_between_counts_pairs_of_one_point_from_each_channel():
    red = uniform(1500, 0)
    points = np.vstack([red, np.random.default_rng(1).normal(red, 5), uniform(1500, 2)])
    given = {"channels": np.repeat(["red", "green", "blue"], 1500), "max_distance": 200}
    bound, apart, own = (
        nd.pair_correlation(points, between=("red", other), **given).table["g"]
        for other in ("green", "blue", "red")
    )
    assert bound[1] > 5 and bound[10:].mean() == pytest.approx(1, abs=0.04)
    assert [apart[1:].mean(), own[1:].mean()] == pytest.approx([1, 1], abs=0.04)
    with pytest.raises(nd.InputError, match=r"no channel 'cyan'.*blue, green, red"):
        nd.pair_correlation(points, between=("red", "cyan"), **given)


def test_blinks_are_counted_once():
    points, frames, _ = blinked(uniform(1000, 0, side=4000), 0)
    given = {"frames": frames, "max_distance": 500}
    assert nd.pair_correlation(points, blinking="keep", **given).table["g"][1] > 10
    report = nd.pair_correlation(points, **given)
    assert report.table["g"].max() < 2 and report.summary.startswith("No distance")


@pytest.mark.parametrize("points", [np.zeros((0, 2)), np.ones((9, 2)), uniform(50, 0, 5)])
def test_points_that_fill_no_plane_or_space_are_refused(points):
    with pytest.raises(nd.InputError, match=r"too few|2-D or 3-D"):
        nd.pair_correlation(points)
