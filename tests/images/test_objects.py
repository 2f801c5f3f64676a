"""What users bring, with nothing set."""

import imageio.v3 as iio
import numpy as np
import pytest
from scipy import ndimage
from scores import object_f1
from skimage import data
from skimage.color import rgb_from_hed
from synthetic_images import SAMPLES, discs, draw_nuclei, nuclei, softened, stained

import napari_density as nd
from napari_density.methods import METHODS

IMAGE, TRUTH = nuclei()
GRID = [(y, x) for y in (25, 65, 105) for x in (25, 65, 105, 145)]


def f1(image, truth=TRUTH, method=None, **options):
    return object_f1(truth, nd.segment(image, method, **options).labels)


@pytest.mark.parametrize("method", ["meanshift", "dbscan", "hdbscan", "dwgdpc"])
def test_each_main_method_parts_touching_nuclei(method):
    assert object_f1(TRUTH, ndimage.label(TRUTH)[0]) < 0.85
    assert f1(IMAGE, method=method) > 0.9


@pytest.mark.parametrize("method", [*METHODS, nd.MeanShift(kernel="flat")])
@pytest.mark.parametrize("centres", [[(20, 22)], [(12, 12), (12, 50), (34, 30)]])
def test_every_method_finds_separate_discs(method, centres):
    truth = discs((48, 64), centres, 7)
    assert f1(softened(truth > 0), truth, method) == 1


@pytest.mark.parametrize("apart", [20, 23, 26, 29])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_lone_pair_of_touching_discs_is_two_objects(apart, noise):
    truth = discs((80, 100), [(40, 35), (40, 35 + apart)], 15)
    assert f1(softened(truth > 0, noise), truth) == 1


def test_a_given_number_of_clusters_is_kept():
    assert nd.segment(IMAGE, nd.DWGDPC(n_clusters=5)).n_clusters == 5


def test_dark_objects_are_found_as_bright_ones_are():
    dark = nd.segment(2000 - IMAGE)
    assert dark.settings.resolved["polarity"] == "dark"
    assert object_f1(nd.segment(IMAGE).labels, dark.labels) == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_crowded_field_keeps_its_polarity(sign):
    image, truth = nuclei(count=300, diameter=20, closest=0.85, dimmest=0.8)
    assert (truth > 0).mean() > 0.55
    assert f1(sign * image.astype(float), truth) > 0.8


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_the_gaps_of_a_noisy_crowd_are_not_its_objects(sign, seed):
    image, truth = nuclei((200, 200), 400, 20, seed=seed, closest=0.8, dimmest=0.8)
    found = nd.segment(sign * (image + np.random.default_rng(seed).normal(0, 120, image.shape)))
    assert np.mean((found.labels > 0) == (truth > 0)) > 0.8


@pytest.mark.parametrize("height", [2, -2])
def test_lighting_stronger_than_the_objects_is_no_object(height):
    y, x = np.indices(TRUTH.shape)
    dome = height * np.exp(-((y - 70) ** 2 + (x - 80) ** 2) / (2 * 70**2))
    truth = discs(TRUTH.shape, GRID, 7)
    assert f1(softened((truth > 0) + dome + x / 100), truth) == 1


def test_dim_objects_stand_beside_bright_ones():
    truth = discs((130, 170), GRID, 10)
    brightness = np.append(0, np.tile([1, 0.12], 6))
    assert f1(softened(brightness[truth], noise=0.01), truth) == 1


def test_hot_pixels_and_a_bright_bead_change_nothing_else():
    image = IMAGE.copy()
    image.ravel()[np.random.default_rng(0).choice(image.size, 60)] = 65535
    assert f1(image) > 0.95
    image = IMAGE.copy()
    free = ndimage.distance_transform_edt(np.pad(TRUTH == 0, 1))[1:-1, 1:-1]
    image[discs(image.shape, [np.unravel_index(free.argmax(), free.shape)], 3) > 0] = 60000
    assert f1(image) > 0.92


def test_saturated_nuclei_are_parted_by_their_shape():
    assert f1(np.minimum(IMAGE, 260)) > 0.9


def test_small_and_large_objects_are_found_together():
    truth = discs((130, 170), GRID, np.tile([16, 6, 10], 4))
    assert f1(softened(truth > 0), truth) == 1


@pytest.mark.parametrize("times", [5, 8])
def test_bright_objects_many_times_smaller_than_the_rest_are_kept(times):
    truth = discs((390, 510), np.multiply(GRID, 3), np.tile([32, 32 / times], 6))
    assert f1(softened(truth > 0), truth) == 1
    faint = np.append(0, np.tile([1, 0.15], 6))[truth]
    assert f1(softened(faint), truth * (truth % 2)) == 1


def test_a_wide_object_of_the_same_brightness_is_one_object_among_the_others():
    truth = discs((130, 280), [*GRID, (65, 220)], [6] * 12 + [42])
    assert f1(softened(truth > 0), truth) == 1


@pytest.mark.parametrize(("radius", "value"), [(45, 600), (45, 3000), (14, 60000)])
def test_a_clump_sets_neither_size_nor_levels(radius, value):
    clump = discs((160, 290), [(80, 235)], radius)
    glass = np.random.default_rng(0).normal(140, 6, (160, 114))
    result = nd.segment(np.hstack([IMAGE, glass]) + value * softened(clump, 0))
    assert object_f1(TRUTH, result.labels[:, :176]) > 0.95


def test_a_long_object_stays_whole():
    y, x = np.indices((130, 170))
    truth = discs((130, 170), GRID[:8], 8)
    truth[((y - 105) / 8) ** 2 + ((x - 80) / 35) ** 2 <= 1] = 9
    assert f1(softened(truth > 0), truth) == 1


@pytest.mark.parametrize("blur", [1, 4])
def test_a_close_crop_of_one_nucleus_is_that_nucleus(blur):
    truth = discs((36, 40), [(18, 20)], 13)
    assert f1(softened(ndimage.gaussian_filter(truth * 1.0, blur)), truth) == 1


def test_diffraction_limited_spots_are_counted():
    spots = np.zeros((130, 170))
    spots[*np.transpose(GRID)] = 2000
    counts = np.random.default_rng(0).poisson(ndimage.gaussian_filter(spots, 1.3) + 20)
    assert nd.segment(counts).n_clusters == len(GRID)


@pytest.mark.parametrize("shape", [(64, 64), (300, 300), (12, 64, 64), (96, 96, 3)])
@pytest.mark.parametrize("kind", ["normal", "uniform", "poisson", "sparse", "blurred", "lit"])
def test_pure_noise_has_no_objects(shape, kind):
    rng = np.random.default_rng(1)
    ramp = np.linspace(0, 10, shape[1]).reshape(-1, *[1] * (len(shape) - 2))
    noise = {
        "normal": rng.normal(100, 5, shape),
        "uniform": rng.integers(0, 256, shape),
        "poisson": rng.poisson(3, shape),
        "sparse": rng.poisson(0.1, shape),
        "blurred": ndimage.gaussian_filter(rng.normal(size=shape), 1.5),
        "lit": rng.normal(size=shape) + ramp,
    }[kind]
    assert nd.segment(noise).n_clusters == 0


@pytest.mark.parametrize("blur", [1, 2, 4, 8])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_smooth_noise_has_no_objects(blur, noise):
    white = np.random.default_rng(blur).normal(size=(2, 256, 256))
    smooth = ndimage.gaussian_filter(white[0], blur)
    assert nd.segment(smooth / smooth.std() + noise * white[1]).n_clusters == 0


def test_shot_noise_on_a_slope_has_no_objects():
    slope = np.add.outer(*[np.linspace(5, 500, 300)] * 2)
    assert nd.segment(np.random.default_rng(0).poisson(slope)).n_clusters == 0


def test_faint_spots_are_not_counted_with_the_peaks_of_the_noise():
    spots = np.zeros((260, 340))
    spots[*np.transpose(GRID) * 2] = 60
    noisy = np.random.default_rng(0).normal(ndimage.gaussian_filter(spots, 1.3), 1)
    assert nd.segment(noisy).n_clusters == len(GRID)


@pytest.mark.parametrize("quality", [30, 50, 90])
@pytest.mark.parametrize("colour", [30, (230, 225, 235)])
def test_an_empty_jpeg_has_no_objects(tmp_path, quality, colour):
    noise = np.random.default_rng(0).normal(0, 2, (256, 256, *np.shape(colour)))
    iio.imwrite(tmp_path / "glass.jpg", np.uint8(noise + colour), quality=quality)
    assert nd.segment(tmp_path / "glass.jpg").n_clusters == 0


@pytest.mark.parametrize(("count", "photons"), [(1, 5), (3, 5), (2, 400)])
def test_a_large_field_gives_just_its_few_nuclei(count, photons):
    assert f1(*nuclei((1100, 1100), count, 20, seed=1, photons=photons)) == 1


def test_an_empty_well_has_no_objects_under_the_plates_settings():
    empty = np.random.default_rng(0).poisson(30, (400, 400)) + 100
    assert nd.segment(empty, settings=nd.segment(IMAGE).settings).n_clusters == 0


@pytest.mark.parametrize(
    "stored",
    [
        lambda grey: grey.astype(np.uint16) * 16,
        lambda grey: grey.astype(">u2"),
        lambda grey: grey.astype(np.int16) - 1000,
        lambda grey: (grey / 255).astype(np.float32),
        lambda grey: grey.astype(np.float16),
        lambda grey: grey * 1e-30,
        lambda grey: grey + 1e12,
        lambda grey: np.asfortranarray(grey),
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
    ],
)
@pytest.mark.parametrize("dark", [False, True])
def test_the_way_an_image_is_stored_changes_no_label(stored, dark):
    grey = (IMAGE / IMAGE.max() * 255).astype(np.uint8)
    grey = 255 - grey if dark else grey
    assert np.array_equal(nd.segment(stored(grey)).labels, nd.segment(grey).labels)


def test_nuclei_in_eosin_are_found_by_their_haematoxylin():
    rng = np.random.default_rng(0)
    truth = draw_nuclei((160, 176), (1, 1), 22, 18, rng)
    assert f1(stained(truth, rng), truth) > 0.9


def test_each_stain_finds_its_own_objects():
    truth = discs((130, 170), GRID, 10)
    blue, brown = truth * (truth % 2 == 0), truth * (truth % 2 == 1)
    amounts = np.dstack([softened(blue > 0), softened(brown > 0, seed=1)])
    image = (240 * np.exp(-amounts @ rgb_from_hed[[0, 2]])).clip(0, 255).astype(np.uint8)
    assert f1(image, blue, stain="haematoxylin") == 1
    assert f1(image, brown, stain="dab") == 1
    assert f1(image, truth) == 1


@pytest.mark.parametrize(("photons", "step"), [(4, 2.5), (60, 4.0)])
def test_a_noisy_stack_with_thick_planes_gives_its_nuclei(photons, step):
    spacing = (step, 1, 1)
    image, truth = nuclei((18, 72, 72), 18, 18, spacing, photons=photons, blur=(0.7, 1, 1))
    assert f1(image, truth, spacing=spacing) > 0.85


def test_real_and_sample_images_give_their_counts():
    assert nd.segment(data.coins()).n_clusters == 24
    assert nd.segment(data.cell()).n_clusters == 1
    assert 76 <= nd.segment(SAMPLES / "nuclei_2d.tif").n_clusters <= 82
    assert nd.segment(SAMPLES / "nuclei_3d.tif").n_clusters == 24
    assert 66 <= nd.segment(SAMPLES / "colour.png").n_clusters <= 72


def test_the_controls_move_the_result_the_way_that_they_say():
    def run(**options):
        return nd.segment(IMAGE, **options)

    usual = run()
    assert abs(usual.settings.resolved["diameter"] / 18 - 1) < 0.15
    assert run(splitting=0).n_clusters < usual.n_clusters <= run(splitting=1).n_clusters
    assert run(sensitivity=0).noise_share > usual.noise_share > run(sensitivity=1).noise_share
    large = run(min_diameter=18).table
    assert 0 < len(large) == (usual.table.equivalent_diameter >= 18).sum() < usual.n_clusters
    inner = run(exclude_border=True)
    assert 0 < inner.n_clusters == (~usual.table.touches_border).sum() < usual.n_clusters
    assert inner.labels.max() == inner.n_clusters
    assert inner.labels[1:-1, 1:-1].sum() == inner.labels.sum()


def test_an_empty_well_is_judged_by_the_saved_levels_and_a_dim_one_by_its_own():
    rng, centres = np.random.default_rng(0), 50 + 100 * np.argwhere(np.ones((4, 4)))
    nuclei = ndimage.gaussian_filter(1.0 * (discs((400, 400), centres, 18) > 0), 1.5)
    mottle = ndimage.gaussian_filter(rng.normal(size=nuclei.shape), 10)
    full, dim, empty = rng.poisson([100 + 1200 * nuclei, 100 + 40 * nuclei, 100 + 120 * mottle])
    settings = nd.segment(full).settings
    assert nd.segment(dim, settings=settings).n_clusters == 16
    result = nd.segment(empty, settings=settings)
    assert result.n_clusters == 0 and "saved ones were used" in result.summary


LATTICE = 12 + 25 * np.argwhere(np.ones((12, 12)))


@pytest.mark.parametrize(("radius", "brightness"), [(56, 1), (24, 10)])
def test_a_large_or_bright_object_among_small_ones_is_kept(radius, brightness):
    clear = LATTICE[np.linalg.norm(LATTICE - 150, axis=1) > radius + 14]
    truth = discs((300, 300), [*clear, (150, 150)], [8] * len(clear) + [radius])
    light = np.where(truth == truth.max(), brightness, truth > 0)
    assert f1(softened(light), truth) == 1


def test_faint_objects_in_eight_bits_are_found_where_the_noise_is_fainter():
    truth = discs((300, 300), LATTICE, 8)
    assert f1(np.round(20 + softened(3 * (truth > 0), 0.5)).astype("u1"), truth) > 0.98


def test_faint_nuclei_with_bright_patches_of_chromatin_are_found_whole():
    rng, truth = (
        np.random.default_rng(1),
        discs((350, 350), 35 + 70 * np.argwhere(np.ones((5, 5))), 24),
    )
    chromatin = np.exp(9 * ndimage.gaussian_filter(rng.normal(size=truth.shape), 2.5))
    counts = rng.poisson(4 + 1.5 * (truth > 0) * chromatin) + rng.normal(0, 2, truth.shape)
    assert f1(counts, truth) > 0.8
