"""A channel that is named for a nuclear stain is taken for what it is."""

from dataclasses import replace

import numpy as np
import pytest

import napari_density as nd
from napari_density.layers.samples import sample_path


@pytest.fixture(scope="module")
def image():
    markers = nd.read_image(sample_path("markers"))
    return replace(markers, data=markers.data[[1, 0]], channel_names=("GFP", "Hoechst 33342"))


def test_objects_are_found_in_it_alone(image):
    found = nd.segment(image)
    assert np.array_equal(found.labels, nd.segment(image, channel=1).labels)
    assert "channel Hoechst 33342" in found.summary


def test_all_pools_the_channels_and_its_settings_go_on_doing_so(image):
    pooled = nd.segment(image, channel="all")
    unnamed = nd.segment(replace(image, channel_names=("a", "b")))
    assert np.array_equal(pooled.labels, unnamed.labels)
    assert not np.array_equal(pooled.labels, nd.segment(image).labels)
    for settings in (pooled.settings, unnamed.settings):
        assert nd.segment(image, settings=settings).settings.resolved["channel"] is None


def test_cells_take_it_as_their_nuclei_unless_a_channel_is_chosen(image):
    assert nd.estimate_settings(image, find="cells").resolved["nuclei"] == 1
    assert nd.estimate_settings(image, find="cells", channel=0).resolved["nuclei"] is None
