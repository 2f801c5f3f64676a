"""A folder's report shows every file, flags the right ones, and takes names as text."""

from html.parser import HTMLParser

import numpy as np
import pytest
import tifffile
from label_images import discs
from scipy import ndimage

import napari_density as nd
from napari_density.images.measuring.quality import blur_width, saturated_share

HOSTILE = "B1 <img src=x onerror=alert(1)> &amp; {{ 7 }}"


def well(seed, *, count=16, radius=7, blur=1.0, gain=1.0):
    """An image of 12 bits, and its labels."""
    rng = np.random.default_rng(seed)
    places = rng.permutation([(y, x) for y in range(14, 150, 26) for x in range(14, 150, 26)])
    labels = np.zeros((160, 160), np.uint16) + discs((160, 160), places[:count], radius)
    light = gain * np.append(0, rng.uniform(800, 1400, count))[labels]
    image = rng.poisson(100 + ndimage.gaussian_filter(light, blur)).clip(0, 4095)
    return image.astype(np.uint16), labels.astype(np.uint16)


class Page(HTMLParser):
    """The tags of a page, and the flags and the text of each file's card."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.cards, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "figure":
            self.cards.append([dict(attributes).get("class", "").split()[1:], ""])

    def handle_data(self, data):
        self.text += data
        if self.cards:
            self.cards[-1][1] += data


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    wells = {f"A{seed}": well(seed, count=14 + seed) for seed in range(7)} | {
        HOSTILE: well(7),
        "blurred": well(8, blur=3),
        "empty": well(9, count=0),
        "saturated": well(10, gain=3.3),
        "small": well(11, radius=4),
        "sparse": well(12, count=2),
    }
    for name, (image, labels) in wells.items():
        tifffile.imwrite(folder / "images" / f"{name}.tif", image)
        tifffile.imwrite(folder / "masks" / f"{name}.tif", labels)
    (folder / "images" / "torn.tif").write_bytes(b"II*\0")
    return folder


def measured(plate):
    gate = "big <i>: area > 1"
    nd.measure_files(plate / "images", plate / "out", plate / "masks" / "{name}.tif", gate=gate)
    return Page(plate / "out" / "report.html")


def test_each_fault_is_flagged_and_no_good_file_is(plate):
    flags = {text.strip().partition(".tif")[0]: kinds for kinds, text in measured(plate).cards}
    assert len(flags) == 14
    assert {name: kinds[0] for name, kinds in flags.items() if kinds} == {
        "blurred": "out-of-focus",
        "empty": "empty",
        "saturated": "saturated",
        "small": "unlike-the-rest",
        "sparse": "unlike-the-rest",
        "torn": "failed",
    }


def test_the_page_stands_alone_takes_names_as_text_and_survives_a_second_run(plate):
    page = measured(plate)
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 13 and all(s.startswith("data:image/jpeg;base64,") for s in sources)
    assert not {"script", "link", "i"} & {tag for tag, _ in page.tags}
    assert HOSTILE in page.text and "100.0% big <i>" in page.text
    assert measured(plate).text == page.text


def test_the_methods_paragraph_names_version_method_parameters_and_citation(plate, tmp_path):
    images = [plate / "images" / f"A{index}.tif" for index in range(2)]
    nd.segment_files(images, tmp_path, "dbscan", diameter=7, ring=2, spacing=0.5, unit="um")
    methods = Page(tmp_path / "report.html").text.rpartition("Methods")[2]
    version = nd.Settings.load(tmp_path / "A0_settings.json").version
    for part in (
        f"napari-density {version}",
        "DBSCAN [1]",
        "diameter = 7 µm",
        "2 µm wide",
        "Ester",
    ):
        assert part in methods


def test_a_folder_of_tables_has_a_report_too(tmp_path):
    rng = np.random.default_rng(0)
    for name in "ab":
        points = np.vstack([rng.normal(centre, 1, (40, 2)) for centre in (0, 30)])
        np.savetxt(tmp_path / f"{name}.csv", points, delimiter=",", header="x,y", comments="")
    nd.cluster_files(tmp_path, tmp_path / "out", nd.DBSCAN(2, 4))
    page = Page(tmp_path / "out" / "report.html")
    assert page.text.count("2 clusters") == 2 and "eps = 2" in page.text


@pytest.mark.parametrize("blur", [1, 2, 4])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_blur_of_an_edge_is_measured_whatever_the_noise(blur, noise):
    edge = ndimage.gaussian_filter(1.0 * (np.indices((200, 200))[1] > 100), blur)
    edge += np.random.default_rng(0).normal(0, noise, edge.shape)
    assert blur_width(edge) == pytest.approx(blur, rel=0.15)


def test_white_glass_around_stained_objects_is_no_saturation():
    objects = discs() > 0
    stained = np.where(objects, np.random.default_rng(0).integers(50, 150, objects.shape), 255)
    assert saturated_share(stained[None], objects) == 0
    assert saturated_share(stained[None], ~objects) == 1
