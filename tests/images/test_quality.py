import numpy as np
import pytest
from image_quality import ROWS, pairs


@pytest.mark.parametrize("row", ["fluorescence, mean shift", "stained", "volume"])
def test_public_nuclei_are_found_as_well_as_the_target_asks(reference_data, row):
    folder, measure, _, target = ROWS[row]
    assert np.mean([measure(*pair) for pair in pairs(reference_data / folder)]) >= target
