import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

import napari_density as nd


@given(st.integers(0, 10**6), st.sampled_from([0.03, 0.2, 0.7]))
def test_the_hull_of_scattered_pixels_holds_as_many_as_in_scikit_image(seed, share):
    rng = np.random.default_rng(seed)
    labels = (rng.random((9, 14)) < share) * rng.integers(2, 5, (9, 14))  # 1 alone is a mask
    theirs = [region.solidity for region in regionprops(labels)]
    np.testing.assert_allclose(nd.measure(labels, labels).table["solidity"], theirs)
