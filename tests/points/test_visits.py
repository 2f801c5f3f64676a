import numpy as np
import pandas as pd
import pytest
from point_recordings import binding

import napari_density as nd
from napari_density.points.tracks import fit_dwell_times


def visits_of(x, frames=None, tracks=None, **options):
    points = np.column_stack([np.zeros(len(x)), x])
    frames, tracks = frames or np.arange(len(x)), tracks or np.zeros(len(x))
    return nd.cluster(points, nd.DBSCAN(1, 4), frames=frames, tracks=tracks, **options).visits


def test_a_visit_ends_where_the_track_leaves_and_not_at_a_gap():
    frames, tracks = [0, 1, 2, 5, 6, 7, 3, 4], [1, 1, 1, 1, 1, 1, 2, -1]
    assert visits_of([50, 0, 0, 0, 60, 0, 0, 0], frames, tracks, frame_interval=0.5).to_dict(
        "list"
    ) == {
        "track": [1, 1, 2],
        "label": [1, 1, 1],
        "first_frame": [1, 7, 3],
        "last_frame": [5, 7, 3],
        "count": [3, 1, 1],
        "dwell_frames": [5, 1, 1],
        "dwell_seconds": [2.5, 0.5, 0.5],
        "complete": [True, False, False],
        "seen_leaving": [True, False, False],
    }


@pytest.mark.parametrize(
    ("between", "dwell"),
    [([60], [7]), ([1.8, -1.8], [8]), ([60, 70], [3, 3]), ([60, 70, 0, 80, 90], [3, 3])],
)
def test_a_stray_row_ends_no_visit_and_a_passing_track_makes_none(between, dwell):
    assert visits_of([50, 0, 0, 0, *between, 0, 0, 0, 40])["dwell_frames"].tolist() == dwell


def test_sites_visits_and_dwell_times_are_those_that_were_simulated():
    table = binding(20)
    result = nd.cluster(table.drop(columns="true_dwell"))
    truth = table.groupby("track")["true_dwell"].first().mean()
    assert result.n_clusters == 25 and len(result.visits) == pytest.approx(400, rel=0.03)
    assert result.visits["dwell_frames"].mean() == pytest.approx(truth, rel=0.04)
    assert result.dwell.time == pytest.approx(truth, rel=0.04)


def test_a_row_that_a_filter_leaves_out_is_unseen_and_not_a_departure():
    table, method = binding(20), nd.DBSCAN(38, 6)
    table["quality"] = np.random.default_rng(0).random(len(table))
    filtered = nd.cluster(table, method, filters={"quality": (0.3, None)})
    removed = nd.cluster(table[table["quality"] >= 0.3], method)
    pd.testing.assert_frame_equal(filtered.visits, removed.visits)
    truth = table.groupby("track")["true_dwell"].first().mean()
    assert filtered.dwell.time == pytest.approx(truth, rel=0.06)


def test_track_ids_stay_whole_numbers_beside_rows_with_no_track():
    visits = visits_of([50, 0, 0, 0, 60, 0], tracks=[7, 7, 7, 7, 7, np.nan])
    assert visits.to_csv(columns=["track"], index=False).split() == ["track", "7"]


@pytest.mark.parametrize("delay", [0, 6])
def test_the_fit_allows_for_a_third_of_the_visits_being_cut_short(delay):
    rng = np.random.default_rng(0)
    stays, seen_for = delay + rng.geometric(1 / (20 - delay), 8000), rng.geometric(1 / 45, 8000)
    left = seen_for > stays
    visits = pd.DataFrame({"dwell_frames": np.minimum(stays, seen_for), "seen_leaving": left})
    dwell = fit_dwell_times(
        visits.assign(complete=left, label=1, count=visits["dwell_frames"]), 0.1, 8
    )
    assert 0.28 < 1 - left.mean() < 0.38 and visits["dwell_frames"].mean() < 16
    assert dwell.time == pytest.approx(2, rel=0.03) and dwell.interval[0] < 2 < dwell.interval[1]
    curve = dwell.survival.iloc[:40]
    true = [np.mean(stays[stays >= 3] > round(time * 10)) for time in curve["dwell_seconds"]]
    np.testing.assert_allclose(curve[["survival", "fitted"]].T, [true, true], atol=0.025)


@pytest.mark.parametrize("sharing", [0, 300])
def test_brief_visits_that_make_no_site_of_their_own_do_not_lengthen_the_fit(sharing):
    rng, tracks = np.random.default_rng(0), []
    for track, stay in enumerate(stays := rng.geometric(1 / 10, 1200)):
        site = 3000 * np.array(divmod(track % 10 if track < sharing else track, 35))
        coming, going = rng.normal(100, 150, (2, 6, 2)).cumsum(axis=1)
        path = site + np.vstack([coming[::-1], np.zeros((stay, 2)), -going])
        y, x = rng.normal(path, 15).T
        tracks.append(pd.DataFrame({"y": y, "x": x, "frame": np.arange(len(x)), "track": track}))
    result = nd.cluster(pd.concat(tracks), nd.DBSCAN(50, 6), chance_test=False)
    assert result.visits["dwell_frames"].mean() > 1.3 * stays.mean()
    assert result.dwell.time == pytest.approx(stays.mean(), rel=0.07)


def test_tracks_that_never_leave_give_no_dwell_time():
    result = nd.cluster(np.zeros((8, 2)), nd.DBSCAN(1, 4), frames=np.arange(8), tracks=np.ones(8))
    assert result.dwell is None and "no dwell time" in result.summary
    assert "last 8 frames on average" in result.summary


def test_a_track_in_two_places_at_once_is_refused_with_the_way_out():
    table = pd.DataFrame({"x": [0, 1, 50, 51], "y": [0, 1, 3, 2], "frame": [0, 1] * 2, "track": 7})
    with pytest.raises(nd.InputError, match=r"Track 7 is in two places in frame 0.*each movie"):
        nd.cluster(table)
    assert nd.cluster(table, nd.DBSCAN(2, 2), tracks="").n_clusters == 2
    assert nd.cluster(table.iloc[[0, 0, 1]], nd.DBSCAN(2, 2)).n_clusters == 1


@pytest.mark.parametrize(("means", "expected"), [((20, 20), []), ((5, 60), [5, 0.5, 60, 0.5])])
def test_two_exponentials_are_fitted_only_where_one_leaves_the_band(means, expected):
    rng = np.random.default_rng(0)
    frames, life = rng.geometric(1 / np.repeat(means, 2000)), rng.geometric(1 / 200, 4000)
    seen, ended = np.minimum(frames, life), frames < life
    visits = pd.DataFrame({"dwell_frames": seen, "count": seen, "seen_leaving": ended})
    dwell = fit_dwell_times(visits.assign(label=1, complete=ended), None)
    assert np.ravel(dwell.components).tolist() == pytest.approx(expected, rel=0.15)
    assert abs(dwell.survival["fitted"] - dwell.survival["survival"]).max() < 0.03
