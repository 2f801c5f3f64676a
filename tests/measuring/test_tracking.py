"""Objects are followed through a time-lapse, by every way in."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage
from skimage import draw

import napari_density as nd
from napari_density.cli import main
from napari_density.images import tracking


def movie_of(*frames, shape=(120, 160)):
    """Labels of discs (y, x, radius), numbered afresh in each frame."""
    labels = np.zeros((len(frames), *shape), np.int32)
    for plane, discs in zip(labels, frames, strict=True):
        for number, (*centre, radius) in enumerate(discs, 2):
            plane[draw.disk(centre, radius, shape=shape)] = number
    return labels


def follow(labels, **options):
    return nd.measure(labels, (labels > 0) * 100, track=True, **options)


def photograph(labels):
    bright = ndimage.gaussian_filter((labels > 0) * 400.0, 1, axes=(-2, -1))
    return np.random.default_rng(0).poisson(100 + bright).astype(np.uint16)


DIVIDING = movie_of(
    *([(30, 30 + 3 * t, 9), (80, 80, 12)] for t in range(4)),
    *([(80, 70 - t, 8), (30, 42 + 3 * t, 9), (80, 90 + t, 8)] for t in range(4)),
)


def test_a_division_ends_a_track_and_starts_two_daughters():
    result = nd.measure(nd.Picture(DIVIDING, "TYX"), nd.Picture(DIVIDING, "TYX"), track=True)
    columns = ["track", "parent_track", "first_frame", "last_frame", "divisions"]
    expected = [[1, 0, 0, 7, 0], [2, 0, 0, 3, 1], [3, 2, 4, 7, 0], [4, 2, 4, 7, 0]]
    assert result.tracks[columns].to_numpy().tolist() == expected
    assert result.table.groupby("track")["parent_track"].agg(set).tolist() == [{0}, {0}, {2}, {2}]
    assert "4 tracks, 1 division" in result.summary
    assert np.array_equal(result.labels, DIVIDING)


def test_tracks_are_measured_in_the_units_of_the_image():
    image = nd.Picture(DIVIDING, "TYX", (0.5, 0.5), "µm", time_step=10)
    result = nd.measure(DIVIDING, image, track=True)
    walker = result.tracks.iloc[0]
    assert walker[["duration", "displacement", "speed"]].tolist() == pytest.approx([70, 10.5, 0.15])
    assert (result.units["speed"], result.units["duration"]) == ("µm/s", "s")
    assert follow(DIVIDING).units["speed"] == "px/frame"


@pytest.mark.parametrize(("gap", "tracks"), [(1, 2), (2, 2), (3, 3)])
def test_a_gap_of_up_to_two_frames_is_closed(gap, tracks):
    blinking = ([(80, 20 + 4 * t, 8)] * (not 3 <= t < 3 + gap) for t in range(9))
    assert len(follow(movie_of(*([(30, 30, 8), *own] for own in blinking))).tracks) == tracks


def test_neighbours_that_were_found_as_one_have_not_divided():
    labels = movie_of(*([(60, 40 + 2 * t, 10), (60, 59 + 2 * t, 8)] for t in range(12)))
    labels[4:8][labels[4:8] > 0] = 2
    tracks = follow(labels).tracks
    assert tracks[["count", "last_frame", "parent_track"]].to_numpy().tolist() == [
        [12, 11, 0],
        [8, 11, 0],
    ]


def test_an_object_that_was_cut_in_two_for_a_frame_has_not_divided():
    labels = movie_of(*[[(60, 60, 12), (20, 120, 10)]] * 8)
    labels[3, :, :60] *= 5
    tracks = follow(labels).tracks
    assert tracks["count"].tolist() == [8, 8, 1]
    assert not tracks["parent_track"].any()


def test_objects_that_pass_each_other_keep_their_course():
    frames = ([(55, 10 + 13 * t, 4), (64, 150 - 13 * t, 4)] for t in range(11))
    table = follow(movie_of(*frames)).table
    assert table.groupby("track")["centroid_y"].agg(set).tolist() == [{55}, {64}]


def test_a_movie_is_learned_from_however_many_objects_a_frame_has(monkeypatch):
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 300, (300, 2)) + rng.normal(0, 1.5, (3, 300, 2)).cumsum(axis=0)
    table = pd.DataFrame(places.reshape(-1, 2), columns=["centroid_y", "centroid_x"])
    table = table.assign(frame=np.repeat([0, 1, 2], 300), equivalent_diameter=4.0)
    tracking.add_tracks(learned := table.copy(), False)
    monkeypatch.setattr(tracking, "_ROWS_TO_LEARN_FROM", 100)
    tracking.add_tracks(table, False)
    assert table.equals(learned)


def test_a_jump_of_the_stage_breaks_no_track():
    places = np.indices((5, 6)).reshape(2, -1).T * 18 + 20
    places = places + np.random.default_rng(1).integers(-4, 5, places.shape)
    frames = ([(y, x + 14 * (t > 2), 4) for y, x in places] for t in range(6))
    table = follow(movie_of(*frames)).table
    assert (table.groupby("track")["label"].nunique() == 1).all()
    assert table["track"].max() == 30


def test_volumes_are_tracked_by_their_spacing():
    labels = np.zeros((5, 12, 30, 30), int)
    for t, volume in enumerate(labels):
        volume[1:3, 5 + t : 13 + t, 5:13], volume[5 + t : 7 + t, 6:14, 6:14] = 2 + t, 9 - t
    assert follow(labels, spacing=(3, 1, 1)).tracks["displacement"].tolist() == [4, 12]


@pytest.mark.parametrize("frames", [[[], []], [[(9, 9, 4)], []], [[], [(9, 9, 4)], [], []]])
def test_empty_frames_leave_the_columns(frames):
    result = follow(movie_of(*frames), gate="late: track > 0")
    assert len(result.tracks) == result.table["late"].sum() == sum(map(len, frames))
    assert result.tracks["speed"].isna().all()


def test_a_still_image_is_refused_unless_only_the_settings_ask_for_tracks():
    with pytest.raises(nd.InputError, match="axes='TYX'"):
        follow(DIVIDING[0])
    with pytest.raises(nd.InputError, match="has the axes ZYX"):
        nd.segment(DIVIDING, axes="ZYX", track=True)
    assert nd.measure(DIVIDING[0], DIVIDING[0], settings=follow(DIVIDING).settings).tracks is None


def test_every_way_in_gives_the_same_tracks(tmp_path):
    image = photograph(DIVIDING)
    tifffile.imwrite(tmp_path / "movie.tif", image)
    result = nd.segment(image, track=True)
    assert result.tracks["parent_track"].tolist() == [0, 0, 2, 2]
    assert main(["segment", str(tmp_path / "movie.tif"), "-o", str(tmp_path), "--track", "-q"]) == 0
    nd.segment(image, settings=result.settings, output=tmp_path / "tiled.zarr", tile_size=64)
    nd.measure_files(
        tmp_path / "movie.tif", tmp_path / "again", tmp_path / "movie_labels.tif", track=True
    )
    for name in "movie", "tiled", "again/movie":
        saved = pd.read_csv(tmp_path / f"{name}_tracks.csv")
        pd.testing.assert_frame_equal(saved[result.tracks.columns], result.tracks, atol=0.1)


def test_tracked_spots_have_dwell_times():
    rng, image = np.random.default_rng(0), np.zeros((60, 64, 64))
    for t in range(60):
        if 4 <= t % 20 < 16:
            image[t, *(20 + rng.integers(-1, 2, 2))] = image[t, *(45 + rng.integers(-1, 2, 2))] = 1
    image = rng.poisson(50 + 4000 * ndimage.gaussian_filter(image, (0, 1.3, 1.3)))
    table = nd.segment(image, find="spots", track=True).table
    visits = nd.cluster(table, nd.DBSCAN(eps=3, min_samples=5)).visits
    assert visits["dwell_frames"].tolist() == [12] * 6
