import numpy as np
import pytest
import tifffile
import workloads
from hypothesis import given
from hypothesis import strategies as st
from image_quality import in_their_patch
from scipy import ndimage
from scores import covering
from skimage import color, data, io
from sklearn.cluster import DBSCAN as TheirDBSCAN
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.cli import main
from napari_density.methods.cloud import pixel_rows

FOUR = "dbscan", "hdbscan", "meanshift", "dwgdpc"
TISSUE = data.immunohistochemistry()
CORNER = TISSUE[200:290, 60:170]


def pixels(image, method=None, **options):
    return nd.segment(image, method, find="pixels", **options)


def same_clusters(one, other):
    pairs = np.unique([np.ravel(one), np.ravel(other)], axis=1)
    return pairs.shape[1] == len(np.unique(one)) == len(np.unique(other)) and np.array_equal(
        np.equal(one, 0), np.equal(other, 0)
    )


@given(
    seed=st.integers(0, 2**16),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 40)),
    spacing=st.tuples(*[st.sampled_from([0.1, 0.3, 1.0])] * 3),
    eps=st.sampled_from([0.3, 1.0, 1.5, 2.0]),
    count=st.integers(1, 9),
    border=st.sampled_from(["first", "nearest"]),
)
def test_the_stencil_gives_what_fit_gives_to_the_last_tie(seed, shape, spacing, eps, count, border):
    rng, method = np.random.default_rng(seed), nd.DBSCAN(eps, count, border)
    weights = rng.choice([0, 1, 1, 1, 2], shape).astype(np.float32)
    colours = rng.integers(0, 3, (*shape, 2)) * eps / 2
    fit = method.fit(pixel_rows(weights, spacing, colours), weights[weights > 0])
    labels, core = method.label_colours(weights, spacing, colours)
    assert np.array_equal(labels[weights > 0], fit.labels)
    assert not labels[weights == 0].any()
    assert np.array_equal(core[weights > 0], getattr(fit, "core", []))


@pytest.mark.parametrize("position", [True, False])
@pytest.mark.parametrize("method", FOUR)
def test_the_labels_are_the_methods_own(method, position):
    result = pixels(CORNER, method, position=position)
    rows = nd.pixel_features(CORNER, settings=result.settings)
    assert rows.shape == (90 * 110, 5 if position else 3)
    assert result.n_clusters > 0
    assert np.array_equal(result.method.fit(rows).labels, result.labels.ravel())
    assert np.array_equal(nd.segment(CORNER, settings=result.settings).labels, result.labels)


def test_core_and_noise_pixels_equal_scikit_learns():
    result = pixels(CORNER, nd.DBSCAN(3, 15))
    rows = nd.pixel_features(CORNER, settings=result.settings)
    theirs = TheirDBSCAN(3, min_samples=15).fit(rows)
    labels, core = result.labels.ravel(), theirs.core_sample_indices_
    assert 0.05 < result.noise_share < 0.5
    assert np.array_equal(labels == 0, theirs.labels_ < 0)
    assert np.array_equal(labels[core], theirs.labels_[core] + 1)


def test_a_row_is_the_position_in_the_unit_and_lab_in_radii():
    given = {"spacing": (0.5, 0.25), "unit": "µm", "colour_radius": 12, "smoothing": 0}
    rows = nd.pixel_features(CORNER, nd.DBSCAN(2, 9), **given).reshape(90, 110, 5)
    assert rows[7, 9, :2].tolist() == [3.5, 2.25]
    assert np.allclose(rows[..., 2:], color.rgb2lab(CORNER) * 2 / 12, atol=1e-4)


@pytest.mark.parametrize(("colour_radius", "clusters"), [(9, 2), (12, 1)])
def test_colours_closer_than_the_colour_radius_join(colour_radius, clusters):
    lab = np.full((20, 40, 3), [50.0, 0, 0])
    lab[:, 20:, 0] += 10
    found = pixels(color.lab2rgb(lab), colour_radius=colour_radius, smoothing=0)
    assert found.n_clusters == clusters


def test_each_channel_has_its_own_scale_and_an_empty_one_little_say():
    image, truth = workloads.mosaic(5, 4, 128)
    labels = pixels(image, axes="YXC").labels
    assert same_clusters(pixels(image * [1, 64, 0.25, 8] + 512, axes="YXC").labels, labels)
    empty = np.random.default_rng(0).poisson(100, (128, 128, 4))
    both = pixels(np.dstack([image, empty]), axes="YXC").labels
    assert in_their_patch(truth, both) > 0.9


@pytest.mark.parametrize("method", FOUR)
@pytest.mark.parametrize("seed", [10, 11])
def test_patches_are_found_and_random_colours_masked(method, seed):
    image, truth = workloads.mosaic(seed)
    labels = pixels(image, method).labels
    assert in_their_patch(truth, labels) > 0.9
    assert np.mean(labels[truth == 0] == 0) > 0.8
    assert adjusted_rand_score(truth.ravel(), labels.ravel()) > 0.9


@pytest.mark.parametrize("method", FOUR)
def test_colour_alone_gives_classes_in_many_channels(method):
    image, truth = workloads.mosaic(10, 8, 128)
    image, truth = np.hstack([image, image]), np.hstack([truth, truth])
    labels = pixels(image, method, axes="YXC", position=False).labels
    assert adjusted_rand_score(truth.ravel(), labels.ravel()) > 0.92


@pytest.mark.parametrize("method", FOUR)
def test_glands_are_apart_from_the_stroma(method):
    stain = ndimage.gaussian_filter(color.rgb2lab(TISSUE)[..., 2], 6)
    truth = np.select([stain > 14, stain < 4], [1, 2])
    labels = pixels(TISSUE, method).labels
    clustered = labels > 0
    assert np.mean(clustered[truth > 0]) > 0.5
    assert in_their_patch(truth[clustered & (truth > 0)], labels[clustered & (truth > 0)]) > 0.93


def test_photographs_are_covered(reference_data):
    folder, scores = reference_data / "photographs", {"pixels": [], "regions": []}
    for path in sorted(folder.glob("images/*"))[1::2]:
        truths = tifffile.imread(folder / "truth" / f"{path.stem}.tif")
        for find, some in scores.items():
            some.append(covering(truths, nd.segment(io.imread(path), "dbscan", find=find).labels))
    assert np.mean(scores["pixels"]) > 0.45
    assert np.mean(scores["regions"]) > 0.55


@pytest.mark.parametrize("method", FOUR)
@pytest.mark.parametrize("value", [np.full((40, 50), 7), np.zeros((40, 50, 3), "u1")])
def test_an_even_image_has_no_noise(method, value):
    assert pixels(value, method).labels[5:-5, 5:-5].all()


def test_a_blank_noisy_image_is_one_cluster():
    assert pixels(np.random.default_rng(0).poisson(100, (120, 120))).n_clusters == 1


def test_a_radius_of_a_mistaken_unit_is_refused():
    with pytest.raises(nd.InputError, match="the limit is 50,000"):
        pixels(TISSUE, nd.DBSCAN(20), spacing=0.1, unit="µm")


def test_an_even_frame_around_the_image_is_a_cluster_too():
    framed = np.pad(CORNER, [(12, 12), (12, 12), (0, 0)], constant_values=255)
    assert pixels(framed).labels[3, 60] > 0


@pytest.mark.parametrize("method", FOUR)
def test_a_mask_and_nan_are_left_out_of_the_rows_and_of_the_noise_share(method):
    image, mask = CORNER / 255, np.zeros((90, 110), bool)
    mask[10:80, 20:] = True
    image[30, 40] = np.nan
    result = pixels(image, method, mask=mask)
    rows = nd.pixel_features(image, settings=result.settings, mask=mask)
    assert np.array_equal(np.isnan(rows).any(axis=1), (~mask | np.isnan(image[..., 0])).ravel())
    assert np.array_equal(result.method.fit(rows).labels, result.labels.ravel())
    assert result.noise_share == pytest.approx(np.mean(result.labels[mask] == 0))
    assert pixels(image, method, mask=np.zeros_like(mask)).n_clusters == 0


def stack():
    z, y, x = np.indices((14, 48, 64))
    truth = 1 + (x > 30) + 2 * (np.hypot(2 * z - 14, np.hypot(y - 24, x - 14)) < 11)
    return np.random.default_rng(0).normal(100.0 * truth, 8), truth


@pytest.mark.parametrize("method", FOUR)
def test_a_stack_is_clustered_in_its_own_lengths(method):
    image, truth = stack()
    result = pixels(image, method, spacing=(2, 1, 1))
    rows = nd.pixel_features(image, settings=result.settings, spacing=(2, 1, 1))
    assert rows[-1, :3].tolist() == [26, 47, 63]
    assert np.array_equal(result.method.fit(rows).labels, result.labels.ravel())
    assert in_their_patch(truth, result.labels) > 0.85


def test_each_frame_of_a_movie_is_clustered_by_itself():
    movie = np.stack([CORNER, CORNER[::-1]])
    result = pixels(movie, axes="TYXS")
    rows = nd.pixel_features(movie, axes="TYXS", settings=result.settings).reshape(2, -1, 5)
    for labels, own in zip(result.labels, rows, strict=True):
        assert same_clusters(labels.ravel(), result.method.fit(own).labels)
    assert result.table["label"].is_unique


@pytest.mark.parametrize("method", [nd.DBSCAN(), nd.DBSCAN(7.5, 12), nd.DBSCAN(1.5, 1)])
def test_tiles_give_the_whole_images_clusters(method):
    image = TISSUE[150:330, :200]
    whole, tiled = (pixels(image, method, tile_size=size) for size in (None, 32))
    assert whole.n_clusters == tiled.n_clusters == tiled.labels.max() > 10
    assert same_clusters(whole.labels, tiled.labels)
    assert sorted(whole.table["area"]) == sorted(tiled.table["area"])


def test_tiles_thinner_than_the_radius_are_joined_in_a_store(tmp_path):
    image, mask = stack()[0], np.arange(64) < np.full((48, 1), 55)
    whole = pixels(image, axes="ZYX", mask=mask)
    tiled = pixels(image, axes="ZYX", mask=mask, tile_size=2, output=tmp_path / "a.zarr")
    assert same_clusters(whole.labels, np.asarray(tiled.labels))
    assert tiled.noise_share == whole.noise_share


@pytest.mark.parametrize(
    "asked", [{"method": "meanshift"}, {"method": "dbscan", "position": False}]
)
def test_work_that_spans_the_image_is_refused_in_tiles(asked):
    with pytest.raises(nd.InputError, match="tile by tile"):
        pixels(CORNER, tile_size=32, **asked)


@pytest.mark.parametrize(
    ("method", "position"), [*((name, True) for name in FOUR), ("dbscan", False)]
)
def test_the_report_has_the_results_noise_and_its_advice_keeps_the_clusters(method, position):
    image = workloads.mosaic(12, side=160)[0]
    result = pixels(image, method, position=position)
    report = nd.resolution_report(image, method, find="pixels", position=position)
    now = report.table.set_index("factor").loc[1]
    assert (now["noise_share"], now["clusters"]) == pytest.approx(
        (result.noise_share, result.n_clusters)
    )
    assert np.array_equal(report.roles == 1, result.labels == 0)
    assert position or "cannot be reached" not in report.summary
    binned = image.reshape(80, 2, 80, 2, 3).mean(axis=(1, 3)).round().astype("u1")
    again = nd.segment(binned, spacing=2, settings=report.advice.settings).labels
    before = result.labels[::2, ::2]
    both = (before > 0) & (again > 0)
    assert both.sum() > 0.85 * np.count_nonzero(before)
    assert adjusted_rand_score(before[both], again[both]) > 0.9


def test_the_plots_count_the_clusters_that_a_run_finds():
    explanation = nd.explain(CORNER, find="pixels")
    assert isinstance(explanation.method, nd.DBSCAN)
    assert len(explanation.figure().axes) >= 2
    assert not explanation.notes


def test_the_command_line_and_a_folder_give_the_same(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", CORNER)
    wanted = pixels(CORNER, nd.DBSCAN(4), colour_radius=7).labels
    flags = ["--find", "pixels", "--eps", "4", "--colour-radius", "7", "-q"]
    assert main(["segment", str(path), "-o", str(tmp_path / "one"), *flags]) == 0
    tifffile.imwrite(other := tmp_path / "b.tif", CORNER)
    nd.segment_files([path, other], tmp_path / "two", settings=tmp_path / "one/a_settings.json")
    for folder in ("one", "two"):
        assert np.array_equal(tifffile.imread(tmp_path / folder / "a_labels.tif"), wanted)
    assert "by their position and colour" in (tmp_path / "two/report.html").read_text()


def test_the_table_has_size_place_and_colour():
    result = pixels(CORNER)
    row, inside = result.table.iloc[0], result.labels == 1
    assert row["area"] == inside.sum()
    assert row[["centroid_y", "centroid_x"]].tolist() == pytest.approx(np.argwhere(inside).mean(0))
    assert row["mean_intensity_blue"] == pytest.approx(CORNER[inside, 2].mean())


def test_an_option_of_another_target_is_named():
    assert 'find="pixels" takes no min_diameter' in pixels(CORNER, min_diameter=9).summary
    with pytest.raises(nd.InputError, match='find="pixels"'):
        nd.pixel_features(CORNER, find="regions")


def test_frozen_levels_follow_the_names_of_their_channels():
    image = workloads.mosaic(1, 3, 64)[0] * [1, 10, 100]
    made = pixels(nd.Picture(image, "YXC", channel_names=("a", "b", "c")))
    frozen = made.settings.reusing("all")
    turned = nd.Picture(image[..., ::-1], "YXC", channel_names=("c", "b", "a"))
    assert same_clusters(nd.segment(turned, settings=frozen).labels, made.labels)
    with pytest.raises(nd.InputError, match="levels of a, b, c"):
        nd.segment(nd.Picture(image, "YXC", channel_names=("b", "a", "d")), settings=frozen)


@pytest.mark.parametrize(("method", "position"), [("dbscan", False), ("dwgdpc", True)])
def test_counts_that_follow_the_image_size_are_chosen_again(method, position):
    made = pixels(TISSUE[:256, :256], method, position=position)
    again = nd.segment(CORNER, settings=made.settings)
    name = "n_clusters" if position else "min_samples"
    assert getattr(again.method, name) < getattr(made.method, name) / 2


def test_noise_is_a_share_of_the_mask_also_when_measured_again():
    mask = np.zeros(CORNER.shape[:2], bool)
    mask[:, :50] = True
    result = pixels(CORNER, mask=mask)
    again = nd.measure(result, CORNER, mask=mask, settings=result.settings)
    assert (
        result.noise_share == again.noise_share == pytest.approx(np.mean(result.labels[mask] == 0))
    )


def test_a_colour_means_the_same_in_each_frame():
    image = workloads.mosaic(2, 3, 48)[0]
    movie = np.stack([image, image / 2])
    rows = nd.pixel_features(movie, axes="TYXC").reshape(2, -1, 5)[..., 2:]
    assert rows[1].std(axis=0) == pytest.approx(rows[0].std(axis=0) / 2, rel=0.05)


def test_the_alpha_of_a_cut_out_is_no_colour():
    alpha = np.full(CORNER.shape[:2], 255, np.uint8)
    alpha[:10], alpha[10] = 0, 128
    assert np.array_equal(pixels(np.dstack([CORNER, alpha])).labels, pixels(CORNER).labels)
