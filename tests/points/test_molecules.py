from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_fields import blinked, clustered, uniform
from point_recordings import cluster_f1, recording
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.points.molecules.events import estimate_error, link_events
from napari_density.points.molecules.grouping import Limits, find_molecules, merge_events

SEEN = ["frame", "x [nm]", "y [nm]"]


@cache
def run(layout, label, **conditions):
    table = recording(layout, label, 20, **conditions)
    return table, nd.cluster(table[SEEN])


@given(st.integers(1, 15), st.floats(0.5, 6), st.integers(0, 40), st.integers(0))
def test_a_row_joins_the_nearest_event_that_is_still_lit(size, distance, dark, seed):
    rng = np.random.default_rng(seed)
    points, frames = rng.uniform(-6, 6, (size, 2)), np.sort(rng.permutation(2 * size)[:size])
    events, expected = [], np.empty(size, int)
    for row in range(size):
        lit = [
            (np.linalg.norm(points[rows].mean(axis=0) - points[row]), number)
            for number, rows in enumerate(events)
            if frames[row] - frames[rows[-1]] - 1 <= dark
        ]
        gap, expected[row] = min(lit, default=(np.inf, 0))
        if gap > distance:
            expected[row] = len(events)
            events.append([])
        events[expected[row]].append(row)
    assert np.array_equal(link_events(points, frames, distance, dark), expected)


@given(st.integers(2, 60), st.sampled_from([2, 3]), st.sampled_from([20, np.inf]), st.integers(0))
def test_each_molecule_passes_the_test_of_its_scatter_and_no_two_together_would(
    size, dims, dark_time, seed
):
    rng = np.random.default_rng(seed)
    centres, weights = rng.uniform(0, 12, (size, dims)), rng.uniform(1, 4, size)
    frames = rng.integers(100, size=size)
    states = np.column_stack([weights, np.zeros(size), np.ones(size), frames, frames])
    molecule = merge_events(centres, states, Limits(dark_time))

    def fits(own):
        mean = np.average(centres[own], axis=0, weights=weights[own])
        scatter, freedom = (
            weights[own] @ ((centres[own] - mean) ** 2).sum(1),
            dims * (own.sum() - 1),
        )
        spread = 2 / (9 * freedom)
        return scatter <= 1.05 * freedom * (1 - spread + 2.6 * spread**0.5) ** 3

    groups = [molecule == number for number in range(molecule.max() + 1)]
    assert all(fits(own) for own in groups if own.sum() > 1)
    for place, one in enumerate(groups):
        for other in groups[:place]:
            gap = max(
                frames[one].min() - frames[other].max(), frames[other].min() - frames[one].max()
            )
            assert gap - 1 > dark_time or not fits(one | other)


@pytest.mark.parametrize("kinetics", [{}, {"blinks": 15}, {"dark": 80}, {"precision": 2}])
def test_molecules_are_recovered_with_nothing_given(kinetics):
    points, frames, molecule = blinked(uniform(400, 1), 1, **kinetics)
    assert adjusted_rand_score(molecule, find_molecules(points, frames).of_row) > 0.9


def test_the_error_is_measured_from_adjacent_frames():
    table = run("uniform", "paint")[0]
    error = estimate_error(table[SEEN[1:]].to_numpy(), table["frame"].to_numpy())
    assert error == pytest.approx(8, rel=0.06)


def test_clusters_at_unrelated_times_or_that_come_and_go_are_not_blinking():
    rng = np.random.default_rng(1)
    assert find_molecules(clustered(0)[0], rng.integers(500, size=800)) is None
    points, truth = clustered(0, clusters=6, members=150, loose=0)
    assert find_molecules(points, 5 * truth + rng.integers(5, size=len(truth))) is None


@pytest.mark.parametrize(
    ("layout", "label"),
    [
        ("uniform", "paint"),
        ("gradient", "two_dark_times"),
        ("cell", "dstorm"),
        ("cell", "power_law"),
    ],
)
def test_randomly_placed_molecules_hold_no_cluster_whatever_the_label(layout, label):
    table, result = run(layout, label)
    assert result.n_clusters == 0 and result.drift == 0 and result.beads == 0
    assert adjusted_rand_score(table["true_molecule"], result.labelled_points()["molecule"]) > 0.8


@pytest.mark.parametrize(
    ("layout", "label"),
    [
        ("clusters", "paint"),
        ("small_clusters", "dstorm"),
        ("pores", "two_dark_times"),
        ("clusters_in_cell", "palm"),
    ],
)
def test_clusters_are_found_whatever_the_label(layout, label):
    table, result = run(layout, label)
    assert cluster_f1(table["truth"], result.labels) > 0.88


def test_evenly_spread_clusters_do_not_take_in_the_background_around_them():
    table = recording("clusters", "paint", 104, precision=15)
    assert cluster_f1(table["truth"], nd.cluster(table[SEEN], chance_test=False).labels) > 0.9


def test_the_reported_parameters_give_the_reported_result():
    table, result = run("clusters", "paint")
    typed = nd.DBSCAN(result.method.eps, result.method.min_samples)
    assert f"eps {typed.eps:g} nm, min_samples {typed.min_samples}" in result.summary
    assert np.array_equal(nd.cluster(table[SEEN], typed).labels, result.labels)
    kept = nd.cluster(table[SEEN], typed, blinking="keep", chance_test=False)
    assert np.array_equal(kept.labels, typed.fit(table[["y [nm]", "x [nm]"]]).labels)


def test_beads_are_counted_noise_and_drift_is_measured():
    table, result = run("clusters", "two_dark_times", beads=3, drift=120)
    assert not result.labels[table["truth"] < 0].any() and "3 fiducial beads" in result.summary
    assert result.totals["drift"] == pytest.approx(120, rel=0.15) and "Drift of 1" in result.summary
    assert cluster_f1(table["truth"], result.labels) > 0.9


def with_beads(table, errors):
    rng, frames = np.random.default_rng(0), np.arange(table["frame"].max())
    beads = [
        np.column_stack([frames, rng.normal(rng.uniform(500, 4500, 2), error, (len(frames), 2))])
        for error in errors
    ]
    return pd.concat([table, pd.DataFrame(np.vstack(beads), columns=SEEN).assign(truth=-1)])


@pytest.mark.parametrize("errors", [(1, 1, 1, 8, 8), (20, 20)])
def test_bright_and_dim_beads_are_all_found_and_their_scatter_is_no_drift(errors):
    table = with_beads(run("clusters", "paint")[0], errors)
    result = nd.cluster(table[SEEN])
    assert (result.beads, result.drift) == (len(errors), 0)
    assert cluster_f1(table["truth"], result.labels) > 0.9


@pytest.mark.parametrize(("axis", "drift"), [("x [nm]", 1500), ("z [nm]", 300)])
def test_beads_take_out_a_drift_that_the_events_cannot_show(axis, drift):
    rng, table = np.random.default_rng(0), run("clusters", "paint")[0]
    rows = with_beads(table, (3, 3))[SEEN]
    if axis not in rows:
        rows[axis] = rng.normal(0, 15, len(rows))
    still = nd.cluster(rows)
    rows[axis] += drift * rows["frame"] / rows["frame"].max()
    moved = nd.cluster(rows)
    assert (still.drift, moved.beads) == (0, 2) and moved.drift == pytest.approx(drift, rel=0.1)
    assert moved.totals["molecules"] == pytest.approx(still.totals["molecules"], rel=0.05)


def test_a_bead_that_has_come_loose_does_not_move_the_sample():
    rows = with_beads(run("clusters", "paint")[0], (3, 3, 3)).reset_index(drop=True)
    still, frames = nd.cluster(rows[SEEN]), rows["frame"].max()
    rows.loc[rows.index[-int(frames) :], "x [nm]"] += np.linspace(0, 300, int(frames))
    result = nd.cluster(rows[SEEN])
    assert (result.beads, result.drift) == (3, 0)
    assert result.totals["molecules"] == pytest.approx(still.totals["molecules"], rel=0.01)


def test_a_bead_is_judged_by_its_own_precision():
    rows = with_beads(run("clusters", "paint")[0], (2, 20))
    rows["uncertainty [nm]"] = np.where(rows["truth"] < 0, 20.0, 8.0)
    result = nd.cluster(rows[[*SEEN, "uncertainty [nm]"]])
    assert result.beads == 2 and not result.labels[rows["truth"] < 0].any()


def test_beads_show_the_drift_of_molecules_that_light_up_once():
    assert run("uniform", "palm", beads=2, drift=150)[1].drift == pytest.approx(150, rel=0.15)


def test_a_colour_that_is_imaged_in_every_third_frame_is_merged_as_if_in_every_frame():
    table, every = run("clusters", "palm", beads=1)
    sparse = table[SEEN].assign(frame=3 * table["frame"] + 1)
    third = nd.cluster(sparse)
    assert third.beads == 1 and adjusted_rand_score(third.molecule_ids, every.molecule_ids) == 1
    dark_times = [result.settings.resolved["dark_time"] + 1 for result in (third, every)]
    assert dark_times[0] == 3 * dark_times[1]
    again = nd.cluster(sparse, settings=third.settings.reusing("all"))
    assert np.array_equal(again.molecule_ids, third.molecule_ids)


def test_a_bead_that_is_often_missed_is_still_a_bead():
    table = recording("uniform", "palm", 20, beads=2)
    missed = (table["truth"] < 0) & (np.random.default_rng(0).random(len(table)) < 0.4)
    result = nd.cluster(table[~missed & ((table["truth"] == 0) | (table["frame"] < 9000))][SEEN])
    assert (result.beads, result.n_clusters) == (2, 0)


@pytest.mark.parametrize("layout", ["uniform", "clusters"])
def test_the_space_between_picked_areas_is_no_background(layout):
    table = run(layout, "paint")[0].copy()
    table["x [nm]"] += 20_000 * (table["x [nm]"] > 2500)
    table["y [nm]"] += 30_000 * (table["y [nm]"] > 2500)
    assert cluster_f1(table["truth"], nd.cluster(table[SEEN]).labels) > 0.9


def test_events_that_a_program_merged_are_joined_by_their_stated_precision():
    table = run("uniform", "paint")[0]
    events = table[table.groupby("true_molecule")["frame"].diff().fillna(np.inf) > 300]
    result = nd.cluster(events[SEEN].assign(**{"uncertainty [nm]": 8.0}))
    assert result.n_clusters == 0
    assert result.totals["molecules"] == pytest.approx(1500, rel=0.08)


def test_molecules_above_each_other_or_of_two_colours_stay_apart():
    points, frames, molecule = blinked(np.tile(uniform(200, 0, side=4000), (2, 1)), 0, frames=3000)
    upper = molecule >= 200
    depth = np.random.default_rng(0).normal(400 * upper, 25)
    given = {"frames": frames, "dark_time": 10_000, "chance_test": False}
    for result in (
        nd.cluster(np.column_stack([depth, points]), nd.DBSCAN(30, 3), **given),
        nd.cluster(points, nd.DBSCAN(30, 3), channels=upper, **given),
    ):
        assert np.mean(pd.Series(upper).groupby(result.molecule_ids).nunique() > 1) < 0.03
        assert result.totals["molecules"] == pytest.approx(400, rel=0.12)


def test_merged_rows_count_once_and_each_keeps_a_label():
    burst = np.column_stack([np.zeros(6), np.arange(6) / 10])
    points = np.vstack([burst, burst + 100])
    frames = [1, 2, 3, 4, 5, 6, 1, 2, 50, 51, 90, 91]
    result = nd.cluster(points, nd.DBSCAN(5, 3), frames=frames, blink_distance=1, dark_time=2)
    assert result.labels.tolist() == [0] * 6 + [1] * 6
    assert result.table[["count", "molecules"]].to_numpy().tolist() == [[6, 3]]


def test_clusters_no_wider_than_a_molecules_blinks_are_found():
    molecules, truth = clustered(0, clusters=30, members=4, spread=15, loose=300)
    points, frames, molecule = blinked(molecules, 0)
    assert adjusted_rand_score(truth[molecule], nd.cluster(points, frames=frames).labels) > 0.6


@pytest.mark.parametrize("columns", [("tid", "tim"), ("track", "frame")])
def test_a_minflux_trace_is_one_molecule(columns):
    rng = np.random.default_rng(0)

    def clustered_traces(molecules):
        visited = np.repeat(rng.integers(len(molecules), size=1500), rng.integers(5, 30, 1500))
        y, x = rng.normal(molecules[visited], 3).T
        trace = np.cumsum(np.diff(visited, prepend=-1) != 0)
        known = dict(zip(columns, (trace, np.arange(len(x))), strict=True))
        return visited, nd.cluster(pd.DataFrame({"x [nm]": x, "y [nm]": y, **known}))

    visited, result = clustered_traces(uniform(500, 0))
    assert result.n_clusters == 0 and result.visits is None
    assert adjusted_rand_score(visited, result.molecule_ids) > 0.95
    molecules, truth = clustered(0, clusters=8, loose=300)
    visited, result = clustered_traces(molecules)
    assert cluster_f1(truth[visited], result.labels) > 0.85


def test_saved_settings_merge_another_recording_at_its_own_precision():
    settings = run("clusters", "paint")[1].settings
    result = nd.cluster(recording("uniform", "paint", 20, precision=15)[SEEN], settings=settings)
    assert result.settings.resolved["eps"] == settings.resolved["eps"]
    assert result.totals["molecules"] == pytest.approx(1500, rel=0.1)
    assert result.totals["significant"] == 0


@pytest.mark.parametrize("frames", [181, np.inf])
def test_a_real_densely_lit_membrane_holds_no_beads_and_no_drift(reference_data, frames):
    table = nd.read_points(reference_data / "recordings" / "bacteria.csv")
    result = nd.cluster(table.take(table.frames <= frames), chance_test=False)
    assert (result.beads, result.drift) == (0, 0) and result.molecule_ids.all()


def test_one_moving_bead_does_not_shift_molecules_that_gain_nothing():
    result = run("uniform", "once", beads=1, drift=150)[1]
    assert (result.beads, result.drift, result.corrected) == (1, 0, None)


def test_beads_and_drift_each_have_a_switch():
    rows = run("clusters", "two_dark_times", beads=3, drift=120)[0][SEEN]
    kept = nd.cluster(rows, remove_beads=False, chance_test=False)
    assert kept.beads == 0 and kept.molecule_ids.all()
    unshifted = nd.cluster(rows, correct_drift=False, chance_test=False)
    assert (unshifted.beads, unshifted.drift, unshifted.corrected) == (3, 0, None)


def test_rows_are_exported_and_clusters_measured_without_the_drift():
    table, result = run("clusters", "two_dark_times", beads=3, drift=120)
    rows = result.labelled_points()
    assert np.array_equal(rows["y [nm]"], table["y [nm]"])
    shift = rows["x [nm]"] - rows["x_corrected [nm]"]
    assert np.std(shift - 0.8 * 120 * table["frame"] / 20_000) < 4
    spread = np.hypot(25, 8) * 2**0.5
    assert result.table["radius_of_gyration"].median() == pytest.approx(spread, rel=0.12)


def test_each_molecule_has_a_row_that_tells_its_history():
    frames = [1, 2, 3, 14, 15, 36, 7, np.nan]
    points = np.array([[0, 2]] * 6 + [[50, 50], [90, 90]], float)
    given = {"frames": frames, "blink_distance": 4.7, "dark_time": 100}
    result = nd.cluster(points, nd.DBSCAN(60, 2), **given)
    told = ["molecule", "y", "x", "rows", "events", "first_frame", "last_frame", "mean_dark_time"]
    expected = [[1, 0, 2, 6, 3, 1, 36, 15], [2, 50, 50, 1, 1, 7, 7, np.nan]]
    np.testing.assert_allclose(result.molecules[told][:2], expected)
    assert result.molecules["label"].tolist() == [0, 1, 1]
    assert result.molecules["precision"][1] == pytest.approx(1, rel=0.1)
    assert result.extra_tables["molecules"] is result.molecules


def test_minflux_traces_in_metres_with_correlated_rows_give_whole_pores():
    rng = np.random.default_rng(1)
    pore, corner = rng.integers(12, size=480), rng.integers(8, size=480) * np.pi / 4
    places = 500 * np.c_[divmod(pore, 4)] + 54 * np.c_[np.cos(corner), np.sin(corner)]
    trace = np.repeat(np.arange(480), 3 + rng.geometric(1 / 9, 480))
    errors = pd.DataFrame(rng.normal(0, 8, (len(trace), 2))).ewm(alpha=0.4).mean().to_numpy()
    x, y = 1e-9 * (rng.normal(places, 6)[trace] + errors).T
    times = np.cumsum(rng.exponential(0.002, len(trace))) + trace
    result = nd.cluster(pd.DataFrame({"tid": trace, "tim": times, "loc_x": x, "loc_y": y}))
    assert result.points.unit == "m" and result.points.frame_interval
    assert result.dwell is None and adjusted_rand_score(pore[trace], result.labels) > 0.99


def test_tracks_have_no_blinks_to_merge():
    points, frames, molecule = blinked(uniform(400, 1), 1)
    with pytest.raises(nd.InputError, match="no track column"):
        nd.cluster(points, frames=frames, tracks=molecule, blinking="merge")


def test_the_emptier_frames_of_a_real_bleached_label_take_no_molecules_away(reference_data):
    table = nd.read_points(reference_data / "recordings" / "bacteria.csv")
    parts = (table.take(table.frames <= end) for end in (450, 900, 1350, 1801))
    found = [find_molecules(p.coordinates, p.frames, precision=p.precision) for p in parts]
    assert np.all(np.diff([len(each.positions) for each in found]) > 0)
    assert found[-1].distance == pytest.approx(found[1].distance, rel=0.05)
