import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from made_up import blobs, discs

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.reports import resolution


def row(report, step):
    return report.table.set_index("step").loc[step]


@pytest.fixture(scope="module")
def on_discs():
    return nd.resolution_report(discs()[0], nd.DBSCAN(4, 30))


@pytest.fixture(scope="module")
def uniform():
    return np.random.default_rng(0).uniform(0, 100, (6000, 2))


def test_it_leads_with_the_threshold_for_binned_pixels(on_discs):
    assert on_discs.sentence == (
        "At 2× binning a neighbourhood holds 13 pixels, not 49: use min_samples 8 in place of 30."
    )
    assert on_discs.advice.method.min_samples == 8


def test_lattice_counts_are_exact(on_discs):
    counts = on_discs.table.set_index("factor")["lattice_count"]
    assert counts[[4, 2, 1, 0.5]].tolist() == [5, 13, 49, 197]


def test_the_equivalent_threshold_keeps_the_objects_that_the_old_one_loses(on_discs):
    binned = row(on_discs, "2× binning")
    assert (binned["clusters"], binned["core_share"], binned["agreement"]) == (0, 0, 0)
    assert (binned["equivalent_clusters"], binned["equivalent_agreement"]) == (16, 1)
    assert binned["median_count"] == pytest.approx(binned["predicted_count"], rel=0.2)


def test_finer_steps_are_predictions_and_claim_no_measurement(on_discs):
    table = on_discs.table
    assert table["predicted"].tolist() == (table["factor"] < 1).tolist()
    assert table["median_count"].isna().tolist() == table["predicted"].tolist()


def test_the_advised_settings_work_on_the_binned_image(on_discs):
    binned = discs()[0].reshape(48, 2, 48, 2).mean(axis=(1, 3))
    result = nd.segment(binned, spacing=2, settings=on_discs.advice.settings)
    assert (result.n_clusters, result.settings.resolved["min_samples"]) == (16, 8)


def test_saved_settings_rescale_to_the_advised_count(on_discs):
    binned = discs()[0].reshape(48, 2, 48, 2).mean(axis=(1, 3))
    result = nd.segment(binned, spacing=2, settings=on_discs.settings)
    assert result.settings.resolved["min_samples"] == on_discs.advice.changes["min_samples"]


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (nd.DBSCAN(0.5, 1), "present pixels the radius (0.5 px) is below the pixel spacing"),
        (nd.DBSCAN(1.5, 2), "At 2× binning the radius (1.5 px) is below the pixel spacing"),
        (nd.DBSCAN(2, 14), "present pixels min_samples 14 cannot be reached"),
    ],
)
def test_it_says_what_cannot_work_on_a_lattice(method, words):
    assert words in nd.resolution_report(discs()[0], method).summary


def test_it_says_when_no_point_reaches_the_threshold():
    assert "cannot be reached" in nd.resolution_report(blobs(), nd.DBSCAN(5, 500)).summary


def test_an_empty_image_still_gives_the_lattice():
    report = nd.resolution_report(np.zeros((40, 40)), nd.DBSCAN(4, 30))
    assert "13 pixels, not 49" in report.sentence
    assert report.figure().axes
    with pytest.raises(nd.InputError, match="radius"):
        nd.resolution_report(np.zeros((40, 40)))


def test_binning_a_stack_leaves_its_depth_alone():
    stack = np.repeat(discs(48)[0][None], 6, axis=0)
    report = nd.resolution_report(stack, nd.DBSCAN(2, 10), spacing=(3, 1, 1), unit="um")
    assert report.advice.settings.sampling.spacing == (3, 2, 2)
    assert "along one axis (3 µm)" in report.summary
    assert report.counts.shape == report.roles.shape == stack.shape


@pytest.mark.parametrize("method", ["meanshift", "hdbscan"])
def test_the_layers_lie_on_the_objects(method):
    image, truth = discs(192, 22, 64)
    report = nd.resolution_report(image, method)
    for label in range(1, 10):  # HDBSCAN sees every third pixel of their middles
        marked = np.argwhere(report.roles * (truth == label))
        assert np.allclose(marked.mean(axis=0), np.argwhere(truth == label).mean(axis=0), atol=1.5)
    assert np.mean(truth[report.roles > 0] > 0) > 0.95
    assert np.array_equal(report.counts > 0, report.roles > 0)
    assert report.counts[32, 32] > np.median(report.counts[report.roles > 0])


def test_one_frame_of_a_time_lapse_is_measured():
    movie = np.stack([np.full((96, 96), 200, np.uint16), discs()[0]])
    report = nd.resolution_report(movie, nd.DBSCAN(4, 30), axes="TYX", frame=1)
    assert (report.offset, report.roles.shape) == ((1, 0, 0), (1, 96, 96))
    assert row(report, "the present pixels")["clusters"] == 16


def test_a_large_image_is_measured_around_its_mask(monkeypatch):
    monkeypatch.setattr(resolution, "_MOST_PIXELS", 100**2)
    image, mask = discs(288)[0], np.zeros((288, 288), bool)
    mask[216:264, 24:72] = True
    report = nd.resolution_report(da.from_array(image, 96), nd.DBSCAN(4, 30), mask=mask)
    assert row(report, "the present pixels")["clusters"] == 4
    assert mask[*(np.argwhere(report.roles) + report.offset).T].all()
    assert "a part of the image" in report.summary


def test_thinning_at_random_measures_what_the_rule_predicts(uniform):
    report = nd.resolution_report(uniform, nd.DBSCAN(5, 41))
    measured = report.table[~report.table["predicted"]]
    assert np.allclose(measured["median_count"], measured["predicted_count"], atol=1)
    assert measured["equivalent_threshold"].tolist() == [6, 11, 21, 41]
    half = row(report, "50% of the rows")
    assert half["core_share"] < 0.01 < 0.6 < half["equivalent_core_share"]


def test_the_sentence_speaks_of_the_clusters_though_most_points_stray():
    report = nd.resolution_report(blobs(1, 100, noise=300), nd.DBSCAN(5, 11))
    half, now = map(int, re.search(r"holds (\d+) points, not (\d+)", report.sentence).groups())
    assert (
        np.median(report.counts) < 11 < now == np.median(report.counts[report.roles == 3]).round()
    )
    assert half == pytest.approx(now / 2, rel=0.25)
    assert report.sentence.endswith("use min_samples 6 in place of 11.")


def test_coincident_rows_are_thinned_one_by_one():
    piles = np.repeat(100.0 * np.arange(30), 40)[:, None]
    report = nd.resolution_report(piles, nd.DBSCAN(1, 10))
    assert row(report, "50% of the rows")["median_count"] == pytest.approx(20.5, abs=2)


def test_fewer_frames_are_measured_and_not_taken_for_thinning(uniform):
    molecules = uniform[:400] * 100
    frames = np.arange(4000)  # each molecule is seen in ten frames running
    points = np.repeat(molecules, 10, axis=0) + np.random.default_rng(1).normal(0, 1, (4000, 2))
    report = nd.resolution_report(points, nd.DBSCAN(10, 9), frames=frames, blinking="keep")
    assert report.advice.step == "50% of the frames" and report.table["varied"][0] == "frames"
    shorter, thinner = row(report, "50% of the frames"), row(report, "50% of the rows")
    assert (shorter["median_count"], shorter["predicted_count"]) == (10, 5.5)
    assert (shorter["equivalent_threshold"], thinner["equivalent_threshold"]) == (9, 5)


def test_the_order_of_the_rows_plays_no_part(uniform):
    tables = [nd.resolution_report(p, nd.DBSCAN(3, 15)).table for p in (uniform, uniform[::-1])]
    pd.testing.assert_frame_equal(*tables)


def test_roles_are_dbscans_and_invalid_rows_have_none(monkeypatch, uniform):
    monkeypatch.setattr(resolution, "_MOST_POINTS", 1000)
    points, method = np.vstack([[np.nan, 0], uniform]), nd.DBSCAN(2, 9)
    report, fit = nd.resolution_report(points, method), method.fit(points)
    assert np.array_equal(report.roles == 3, fit.core)
    assert np.array_equal(report.roles >= 2, fit.labels > 0)
    assert report.roles[0] == 0 and np.isnan(report.counts[0])
    assert "patch" in report.summary


@pytest.mark.parametrize("name", METHODS)
def test_every_method_implies_a_radius(name):
    report = nd.resolution_report(blobs(), name)
    assert 0 < report.radius < 100
    assert row(report, "50% of the rows")["median_count"] < np.median(report.counts)


def test_a_count_that_the_fit_chooses_is_advised_on():
    assert "n_neighbors" in nd.resolution_report(blobs(), nd.DWGDPC(n_clusters=4)).advice.changes


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_handful_of_points_is_reported_on(size, uniform):
    assert nd.resolution_report(uniform[:size], nd.DBSCAN(5, 3)).figure().axes


def test_no_points_are_refused():
    with pytest.raises(nd.InputError, match="no points"):
        nd.resolution_report(np.empty((0, 2)), nd.DBSCAN(1, 2))


def test_it_can_be_cancelled(uniform):
    with pytest.raises(nd.Cancelled):
        nd.resolution_report(uniform, nd.DBSCAN(5, 41), progress=lambda share, _: share < 0.5)
