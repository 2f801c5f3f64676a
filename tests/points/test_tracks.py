from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from point_fields import tracked, walks
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.items import _surprise_table

SAMPLE = Path(nd.__file__).with_name("sample_images") / "tracks.csv"
WINDOW = {"time": "window", "time_window": 20}


@pytest.mark.parametrize("options", [{}, WINDOW, {"time": "frame"}])
@pytest.mark.parametrize(
    "kind", [{}, {"error": 40}, {"variety": 0.5}, {"count": 600, "length": 3}, {"count": 3}]
)
def test_free_walks_hold_no_clusters(kind, options):
    result = nd.cluster(**tracked(0, **{"count": 60} | kind)[0], **options)
    assert not result.n_clusters and "free diffusion" in result.summary


def test_tracks_full_of_wrong_links_have_no_stays():
    for seed in range(12):  # these walks jump across the field at its edges
        points, frames, tracks = walks(80, seed)
        assert not nd.cluster(points, frames=frames, tracks=tracks).n_clusters


def test_free_walks_on_whole_pixels_hold_no_clusters():
    data, _ = tracked(0)
    assert not nd.cluster(**data | {"points": (data["points"] / 40).round()}).n_clusters


@pytest.mark.parametrize("options", [{}, WINDOW])
@pytest.mark.parametrize("kind", [{"traps": 8}, {"stuck": 0.2}, {"stuck": 1, "count": 30}])
def test_traps_and_stuck_particles_are_found_and_significant(kind, options):
    data, truth = tracked(0, **kind)
    result = nd.cluster(**data, **options)
    assert np.mean(result.labels[truth > 0] > 0) > 0.8
    assert np.mean(truth[result.labels > 0] > 0) > 0.85
    assert np.average(result.table["p_value"] <= 0.05, weights=result.table["count"]) > 0.8


def test_the_samples_episodes_are_at_its_sites():
    result = nd.cluster(SAMPLE, **WINDOW)
    held = result.points.features["truth"].to_numpy() > 0
    assert (np.bincount(result.labels, held)[1:] > result.table["count"] / 2).all()
    assert np.mean(result.table["p_value"] <= 0.05) > 0.8


def test_tracks_too_short_to_stay_can_still_gather():
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 2000, (600, 2))
    site = np.r_[np.arange(200) % 4 + 1, np.zeros(400, int)]
    starts[:200] = rng.normal(starts[-4:][site[:200] - 1], 20)
    tracks, frames = np.divmod(np.arange(1200), 2)
    result = nd.cluster(rng.normal(starts[tracks], 10), frames=frames, tracks=tracks)
    assert np.sum(result.table["p_value"] <= 0.05) == 4
    assert adjusted_rand_score(site[tracks], result.labels) > 0.85


def test_a_crowd_that_moves_together_is_found_frame_by_frame():
    data, _ = tracked(0, count=100, frames=1, step=15)
    member = data["tracks"] < 25
    offsets = np.random.default_rng(0).normal(0, 25, (100, 2))[data["tracks"]]
    data["points"][member] = (500 + offsets + 8 * data["frames"][:, None])[member]
    labels = nd.cluster(**data, time="frame").labels
    assert adjusted_rand_score(member, labels) > 0.7


@pytest.mark.parametrize("options", [{}, WINDOW])
def test_the_chosen_parameters_give_the_labels_in_any_order_of_the_rows(options):
    data, _ = tracked(1, traps=8)
    first = nd.cluster(**data, **options)
    order = np.random.default_rng(0).permutation(len(first.labels))
    second = nd.cluster(**{name: values[order] for name, values in data.items()}, **options)
    assert np.array_equal(first.labels[order], second.labels)
    pd.testing.assert_frame_equal(first.table, second.table)
    given = nd.cluster(**data, method=first.settings.restore(nd.DBSCAN, None), **options)
    assert np.array_equal(given.labels, first.labels)


@pytest.mark.parametrize("length", [4, 30])
def test_a_free_walk_is_as_compact_no_more_often_than_its_surprise_says(length):
    walks = np.random.default_rng(0).normal(size=(50_000, length, 2)).cumsum(axis=1)
    surprises = np.interp(length * walks.var(axis=1).sum(axis=1), *_surprise_table(length, 2))
    assert 0.001 < np.mean(surprises > -np.log(0.02)) < 0.02
