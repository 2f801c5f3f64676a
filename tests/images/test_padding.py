"""Frames, wells, missing tiles and scale bars, with nothing set."""

import numpy as np
import pytest
from scipy import ndimage
from scores import object_f1
from synthetic_images import discs, nuclei, softened, stained

import napari_density as nd

IMAGE, TRUTH = nuclei((200, 200), 32)
SECTION = stained(TRUTH, np.random.default_rng(0))
CIRCLE = discs(TRUTH.shape, [(100, 100)], 96) > 0


def framed(image, fill, width=90):
    return np.pad(image, [(width, width)] * 2 + [(0, 0)] * (image.ndim - 2), constant_values=fill)


def rotated(image, fill):
    return ndimage.rotate(image, 25, order=int(image is not TRUTH), cval=fill)


def in_a_circle(image, fill):
    image = image.copy()
    image[~CIRCLE] = fill
    return image


def less_a_tile(image, fill):
    image = image.copy()
    image[60:150, 110:] = fill
    return image


def with_a_bar(image, fill):
    image = image.copy()
    image[186:192, 100:190] = fill
    return image


@pytest.mark.parametrize("change", [framed, rotated, in_a_circle, less_a_tile, with_a_bar])
@pytest.mark.parametrize(
    ("image", "fill"), [(IMAGE, 0), (IMAGE, 4095), (2000 - IMAGE, 0), (SECTION, 0), (SECTION, 255)]
)
def test_padding_is_no_object_and_hides_none(change, image, fill):
    changed = change(image, fill)
    result = nd.segment(changed)
    assert object_f1(change(TRUTH, 0), result.labels) > 0.88
    assert np.array_equal(nd.segment(changed, settings=result.settings).labels, result.labels)


def test_objects_in_the_corners_that_dark_padding_cuts_off_are_kept():
    """On a raised background, which the opening alone cannot follow into such a corner."""
    assert object_f1(rotated(TRUTH, 0), nd.segment(rotated(IMAGE + 300, 0)).labels) > 0.97


@pytest.mark.parametrize("image", [IMAGE + 1000, 2000 - IMAGE])
def test_a_field_stop_may_be_soft_and_noisy(image):
    changed = softened(CIRCLE, 0) * image + np.random.default_rng(0).normal(20, 3, image.shape)
    assert object_f1(TRUTH * CIRCLE, nd.segment(changed).labels) > 0.88


@pytest.mark.parametrize("change", [framed, rotated, in_a_circle])
def test_an_empty_image_in_padding_has_no_objects(change):
    assert nd.segment(change(np.random.default_rng(0).poisson(200, (200, 200)), 0)).n_clusters == 0


def test_the_outside_of_a_drawn_outline_may_be_cleared():
    drawn = discs(TRUTH.shape, [(70, 70), (130, 120), (80, 150)], [68, 66, 45]) > 0
    assert object_f1(TRUTH * drawn, nd.segment(SECTION * drawn[..., None]).labels) > 0.85


def test_a_stack_is_found_within_padding_on_all_sides():
    image, truth = nuclei((18, 72, 72), 18, 18, (2, 1, 1))
    labels = nd.segment(np.pad(image, [(6, 6), (30, 30), (30, 30)]), spacing=(2, 1, 1)).labels
    assert object_f1(np.pad(truth, [(6, 6), (30, 30), (30, 30)]), labels) > 0.9


@pytest.mark.parametrize("fill", [0, 4095])
def test_tiles_see_padding_as_the_whole_does(fill):
    image = framed(rotated(IMAGE, fill), fill)
    whole, tiled = (nd.segment(image, tile_size=size).labels for size in (None, 96))
    assert np.array_equal(whole > 0, tiled > 0) and object_f1(whole, tiled) == 1


def test_the_even_parts_of_masks_and_drawings_are_no_padding():
    assert object_f1(TRUTH, nd.segment(IMAGE * (TRUTH > 0)).labels) > 0.95
    one = discs((120, 120), [(60, 60)], 45)
    assert object_f1(one, nd.segment(one * softened(one, 0.1)).labels) == 1
    square = np.pad(np.ones((60, 60), int), 30)
    saturated = np.where(square, 2, softened(square))
    for image in (square, softened(square, 0), softened(square), saturated):
        assert object_f1(square, nd.segment(image).labels) == 1


@pytest.mark.parametrize("offset", [-1000, -100, 1000])
def test_a_part_that_is_lit_beyond_the_frozen_levels_keeps_its_objects(offset):
    settings = nd.estimate_settings(IMAGE)
    labels = nd.segment(np.hstack([IMAGE, IMAGE + float(offset)]), settings=settings).labels
    assert object_f1(TRUTH[:, 40:], labels[:, 240:]) > 0.9
