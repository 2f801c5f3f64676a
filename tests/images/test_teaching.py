"""Lessons from a few examples, on a kind of image that the shipped networks get wrong."""

import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from scores import object_f1
from skimage import data
from synthetic_images import SAMPLES, draw_nuclei, nuclei, softened

import napari_density as nd
from napari_density.cli import main
from napari_density.images.block import Block
from napari_density.images.teaching.examples import Example
from napari_density.images.teaching.lesson import Matrix, Perceptron


def relief(seed, shape=(150, 170), count=34):
    """Cells as differential interference contrast shades them, among bright beads."""
    rng = np.random.default_rng(seed)
    truth = draw_nuclei(shape, (1,) * len(shape), count, 17, rng, closest=1.1)
    beads = ndimage.binary_dilation(rng.random(shape) < 0.0008, iterations=3) & (truth == 0)
    slope = np.gradient(ndimage.gaussian_filter(1.0 * (truth > 0), 1.5), axis=-1)
    return softened(5 * slope + 0.15 * (truth > 0) + beads, 0.03, seed), truth


def among_droplets(seed):
    """Such cells among bright droplets of their size, which are not wanted."""
    image, truth = relief(seed, (210, 230), 84)
    is_droplet = truth % 3 > 0
    return image + softened(1.5 * is_droplet, 0), truth * ~is_droplet


IMAGE, TRUTH = among_droplets(0)
OTHER, OTHER_TRUTH = among_droplets(1)
MASK = np.pad(np.ones((180, 190), bool), [(15, 15), (20, 20)])


@pytest.fixture(scope="module")
def taught():
    return nd.teach(IMAGE, TRUTH * MASK, MASK, spacing=0.5, unit="µm")


def segment(image, settings, spacing=0.5, **keywords):
    return nd.segment(image, settings=settings, spacing=spacing, unit="µm", **keywords)


def test_a_lesson_finds_what_the_default_misses(taught):
    assert object_f1(OTHER_TRUTH, nd.segment(OTHER).labels) < 0.5
    result = segment(OTHER, taught)
    assert object_f1(OTHER_TRUTH, result.labels) > 0.85
    assert "held out" in result.summary


def test_a_lesson_is_unsure_only_of_what_is_unlike_its_examples(taught):
    assert "unsure" not in segment(OTHER, taught).summary
    assert "unsure" in segment(data.grass()[:256, :256], taught).summary


def test_a_few_examples_of_what_is_already_found_change_nothing():
    (image, truth), (finer, _) = nuclei(count=6), nuclei(diameter=12, seed=1)
    taught = nd.teach(image, truth)
    assert object_f1(nd.segment(finer).labels, nd.segment(finer, settings=taught).labels) == 1
    assert nd.estimate_settings(finer, settings=taught).resolved["diameter"] < 14


def test_the_same_examples_give_the_same_small_file(taught, tmp_path):
    nd.set_threads(1)
    try:
        junk = np.where(MASK, TRUTH, 99)
        assert nd.teach([IMAGE], [junk], [MASK], spacing=0.5, unit="µm") == taught
    finally:
        nd.set_threads(None)
    taught.save(tmp_path / "taught.json")
    assert (tmp_path / "taught.json").stat().st_size < 10**6
    again = segment(OTHER, nd.Settings.load(tmp_path / "taught.json").reusing("requested"))
    assert np.array_equal(again.labels, segment(OTHER, taught).labels)


def test_a_lesson_holds_on_other_pixels_in_tiles_and_in_frames(taught):
    whole = segment(OTHER, taught).labels
    finer = segment(ndimage.zoom(OTHER, 2, order=1, grid_mode=True, mode="nearest"), taught, 0.25)
    assert object_f1(whole, finer.labels[::2, ::2]) > 0.9
    wide = np.tile(OTHER, (1, 4))
    assert object_f1(segment(wide, taught).labels, segment(wide, taught, tile_size=224).labels) == 1
    movie = segment(np.stack([IMAGE, 3 * OTHER]), taught, axes="TYX").labels
    assert object_f1(whole, movie[1]) == 1


@pytest.mark.parametrize("seed", [0, 3, 4, 5])
def test_a_stack_is_taught_in_three_dimensions(seed):
    (image, truth), (other, other_truth) = (relief(seed + n, (36, 64, 64), 14) for n in (0, 1))
    found = nd.segment(other, settings=nd.teach(image, truth)).labels
    assert object_f1(other_truth, found) > 0.8
    assert np.count_nonzero(found) == pytest.approx(np.count_nonzero(other_truth), rel=0.2)


@pytest.mark.parametrize("sample", ["bacteria", "colour", "markers", "nuclei_3d"])
def test_saved_lessons_give_the_labels_that_they_gave(sample, reference_data):
    image, saved = next(SAMPLES.glob(f"{sample}.*")), reference_data / "saved"
    found = nd.segment(image, settings=saved / f"lesson_{sample}.json").labels
    assert np.mean(found != tifffile.imread(saved / f"lesson_{sample}_labels.tif")) < 1e-4


def test_teaching_further_adds_to_the_examples_that_a_lesson_keeps(taught, tmp_path):
    def count(settings):
        return json.loads(settings.resolved["lesson"])["examples"]

    def further(image, truth, mask, earlier):
        return nd.teach(image, truth, mask, spacing=0.5, unit="µm", settings=earlier)

    taught.save(tmp_path / "first.json")
    both = further(OTHER, OTHER_TRUTH, MASK, tmp_path / "first.json")
    assert count(both) == count(taught) + count(further(OTHER, OTHER_TRUTH, MASK, None))
    assert count(further(IMAGE, TRUTH, MASK, both)) == count(both)  # outlined anew, not twice
    assert object_f1(OTHER_TRUTH, segment(OTHER, both).labels) > 0.85


def test_the_settings_beside_a_result_leave_the_examples_out(taught, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", OTHER)
    nd.segment_files(tmp_path, tmp_path / "out", settings=taught, spacing=0.5, unit="µm")
    assert segment(OTHER, taught).settings.examples == taught.examples is not None
    assert not any(
        taught.examples[:99].encode() in f.read_bytes()
        for f in tmp_path.rglob("*.*")
        if f.is_file()
    )
    damaged = taught.model_copy(update={"examples": taught.examples[:-400]})
    for earlier, cause in [(tmp_path / "out/a_settings.json", "no examples"), (damaged, "damaged")]:
        with pytest.raises(nd.InputError, match=cause):
            nd.teach(IMAGE, TRUTH, spacing=0.5, unit="µm", settings=earlier)


def test_the_edge_of_a_mask_teaches_no_outline():
    labels = np.zeros((1, 30, 40), np.int32)
    labels[0, 5:25, 10:30] = 1
    known = np.arange(40) < 20 + 0 * labels
    block = Block(labels[None], (1, 1, 1), None, False)
    depth, is_sure = Example(block, labels * known, known).depth()
    assert depth[0, 15, 19] == 1 and not is_sure[0, 15, 19] and is_sure[0, 15, 11]


def test_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    model = Perceptron([rng.normal(size=shape) for shape in [(5, 6), (7, 3), (4, 2)]])
    rows, answers, weights = rng.normal(size=(9, 4)), rng.random((9, 2)), rng.random((9, 2))

    def loss():
        return (weights * (np.logaddexp(0, model(rows)) - answers * model(rows))).sum() / len(rows)

    for layer, gradient in zip(model.layers, model.gradients(rows, answers, weights), strict=True):
        for index in np.ndindex(layer.shape):
            before = loss()
            layer[index] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((IMAGE, 0 * TRUTH), "no object"),
        ((IMAGE, TRUTH, 0 * MASK), "no object"),
        ((IMAGE, TRUTH[:-1]), "have shape"),
        ((IMAGE, IMAGE), "whole numbers"),
        (([IMAGE, OTHER], [TRUTH]), "2 images, 1 label"),
        (([IMAGE, np.dstack([OTHER] * 3)], [TRUTH] * 2), "3 channels"),
    ],
)
def test_bad_examples_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.teach(*arguments)


def test_a_lesson_that_does_not_fit_is_refused_with_its_cause(taught):
    for image, settings, cause in [
        (np.dstack([OTHER] * 3), taught, "taught on 1 channel"),
        (np.stack([OTHER] * 6), taught, "single planes"),
        (OTHER, taught.with_values({"lesson": "{}"}), "damaged"),
        (OTHER, taught.with_values({"lesson": None}), "Nothing has been taught"),
    ]:
        with pytest.raises(nd.InputError, match=cause):
            segment(image, settings)


def changed(matrix, change):
    return Matrix.of(change(Matrix(**matrix).array())).model_dump()


DAMAGES = {
    "NaN": lambda layers, _: [[changed(layers[0], lambda a: a * np.nan), *layers[1:]]],
    "infinite": lambda layers, _: [[*layers[:-1], changed(layers[-1], lambda a: a + np.inf)]],
    "a row short": lambda layers, _: [[changed(layers[0], lambda a: a[1:]), *layers[1:]]],
    "a layer short": lambda layers, _: [layers[:-1]],
    "no layers": lambda *_: [[]],
    "no perceptrons": lambda *_: [],
    "other features": lambda layers, lesson: (
        lesson.update(scaling=changed(lesson["scaling"], lambda a: a[:, 1:]))
        or [[changed(layers[0], lambda a: a[1:]), *layers[1:]]]
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_lesson_with_damaged_weights_is_refused(taught, damage):
    lesson = json.loads(taught.resolved["lesson"])
    lesson["perceptrons"] = DAMAGES[damage](lesson["perceptrons"][0], lesson)
    with pytest.raises(nd.InputError, match="damaged"):
        segment(OTHER, taught.with_values({"lesson": json.dumps(lesson)}))


def test_a_lesson_with_damaged_figures_is_refused(taught):
    text = taught.resolved["lesson"]
    lesson = json.loads(text)
    changes = [{"share": share} for share in (np.nan, 7)]
    changes += [{"contrasts": contrasts} for contrasts in ([], [0], [np.inf], [1, 1])]
    changes += [
        {"scaling": changed(lesson["scaling"], f)} for f in (np.zeros_like, lambda a: a[:1])
    ]
    for damaged in [text[:-99], *(json.dumps(lesson | change) for change in changes)]:
        with pytest.raises(nd.InputError, match="damaged"):
            segment(OTHER, taught.with_values({"lesson": damaged}))


def test_the_command_teaches_from_folders_and_its_file_runs_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, array in {"in/a": IMAGE, "in/b": OTHER, "labels/A_masks": TRUTH}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(f"{name}.tif", array)
    assert main(["teach", "in", "labels", "-o", "taught.json"]) == 0
    assert "1 of 2 images had labels" in capsys.readouterr().out
    assert main(["teach", "in", "labels", "-o", "taught.json"]) == 1
    assert main(["segment", "in", "-o", "out", "--settings", "taught.json"]) == 0
    assert object_f1(OTHER_TRUTH, tifffile.imread("out/b_labels.tif")) > 0.85
