import json

import numpy as np
import pytest
from made_up import discs

import napari_density as nd
from napari_density.methods import method_named
from napari_density.model.units import canonical_unit, conversion
from napari_density.model.whole_files import written_whole

SETTINGS = nd.Settings(
    task="cluster",
    method="dbscan",
    unit="nm",
    requested={"eps": None, "min_samples": 7},
    resolved={"eps": 25.0, "min_samples": 7},
)


def test_settings_survive_a_file(tmp_path):
    SETTINGS.save(tmp_path / "settings.json")
    assert nd.Settings.load(tmp_path / "settings.json") == SETTINGS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_open_as_a_text_editor_saves_them(tmp_path, encoding):
    (tmp_path / "settings.json").write_text(SETTINGS.model_dump_json(), encoding)
    assert nd.Settings.load(tmp_path / "settings.json") == SETTINGS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not a JSON"),
        ("[1]", "does not hold"),
        (json.dumps({"task": "cluster"}), "method"),
        (json.dumps({"format_version": 99}), "newer"),
    ],
)
def test_a_file_that_is_no_settings_is_named(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(nd.InputError, match=cause):
        nd.Settings.load(tmp_path / "settings.json")


def test_restored_lengths_are_converted_and_never_pass_for_pixels():
    assert SETTINGS.restore(nd.DBSCAN, "um") == nd.DBSCAN(0.025, 7)
    assert SETTINGS.reusing("requested").restore(nd.DBSCAN, None) == nd.DBSCAN(None, 7)
    with pytest.raises(nd.InputError, match="nm cannot be used on data in pixels"):
        SETTINGS.restore(nd.DBSCAN, None)


@pytest.mark.parametrize("spelling", ["um", "µm", "μm", "Microns", "micrometre", " micrometer "])
def test_a_unit_is_known_however_it_is_spelled(spelling):
    assert canonical_unit(spelling) == "µm"
    assert conversion(spelling, "nanometers") == 1000


def test_a_method_is_immutable_and_takes_numpy_numbers():
    method = nd.DBSCAN(np.float32(0.5), np.int64(3))
    assert repr(method) == "DBSCAN(eps=0.5, min_samples=3)"
    with pytest.raises(ValueError, match="frozen"):
        method.eps = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nd.DBSCAN(eps=0), "eps should be greater than 0, not 0"),
        (lambda: nd.DBSCAN(eps=np.nan), "eps should be a finite number"),
        (lambda: nd.DBSCAN(radius=1), "no parameter 'radius'. Choose from: eps"),
        (lambda: nd.MeanShift(kernel="box"), "kernel should be 'gaussian' or 'flat'"),
        (lambda: method_named("kmeans"), "no method 'kmeans'"),
    ],
)
def test_a_bad_parameter_is_named_in_plain_words(make, message):
    with pytest.raises(nd.InputError, match=message):
        make()


def test_nothing_is_overwritten_unasked(tmp_path):
    (target := tmp_path / "settings.json").write_text("earlier")
    with pytest.raises(nd.InputError, match="exists already"):
        SETTINGS.save(target)
    assert target.read_text() == "earlier"
    SETTINGS.save(target, overwrite=True)
    assert nd.Settings.load(target) == SETTINGS


def test_a_failed_write_spoils_nothing_and_leaves_nothing(tmp_path):
    (target := tmp_path / "table.csv").write_text("earlier")
    with (
        pytest.raises(nd.InputError, match="No space"),
        written_whole(target, overwrite=True) as draft,
    ):
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("change", [{"diameter": 24}, {"splitting": 0.9}])
def test_a_number_that_is_edited_in_the_file_acts_as_the_argument_does(change):
    saved = nd.estimate_settings(image := discs()[0])
    edited = saved.model_copy(update={"requested": saved.requested | change})
    expected = nd.estimate_settings(image, settings=saved, **change)
    assert nd.estimate_settings(image, settings=edited).resolved == expected.resolved
