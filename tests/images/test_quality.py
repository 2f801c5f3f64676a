"""On public images that the networks never saw. The benchmark has the exact figures."""

import numpy as np
import pytest
from image_quality import scores_on, unseen_pairs
from scores import object_f1

import napari_density as nd


@pytest.mark.parametrize(
    ("names", "target"),
    [
        (["coelho", "koyuncu"], 0.91),
        (["monuseg", "ihc"], 0.72),
        (["fluorescence"], 0.90),
        (["stained"], 0.76),
        (["embryos"], 0.80),
        (["ovule"], 0.80),
        (["cytoplasm", "spread_cells"], 0.83),
        (["membranes", "epithelium"], 0.75),
        (["polyps"], 0.70),
        (["bbbc009"], 0.85),
        (["bacteria"], 0.80),
        (["phase_contrast"], 0.60),
        (["quantitative_phase"], 0.68),
        (["usiigaci", "bbbc030"], 0.80),
        (["stardist_3d"], 0.75),
    ],
)
def test_public_images_are_segmented_as_well_as_the_target_asks(reference_data, names, target):
    assert np.mean([np.mean(scores_on(name)) for name in names]) >= target


@pytest.mark.parametrize(("name", "target"), [("spread_cells", 0.5), ("bbbc030", 0.85)])
def test_cells_are_found_with_nothing_set_and_no_nuclei(reference_data, name, target):
    pairs = [(image[0] if image.ndim == 3 else image, truth) for image, truth in unseen_pairs(name)]
    assert np.mean([object_f1(truth, nd.segment(image).labels) for image, truth in pairs]) >= target


def test_cells_that_pass_for_nuclei_get_a_notice(reference_data):
    for image, truth in unseen_pairs("quantitative_phase"):
        result = nd.segment(image)
        assert object_f1(truth, result.labels) > 0.6 or "try another find" in result.summary
