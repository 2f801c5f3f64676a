"""An ImageJ ROI encloses what ImageJ draws for it."""

import numpy as np
import pytest
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiwrite

import napari_density as nd

BOX = {"left": 20, "top": 30, "right": 220, "bottom": 130, "version": 228}
SUBPIXEL = {"options": ROI_OPTIONS.SUB_PIXEL_RESOLUTION, "xd": 20.5, "yd": 30.5}
SUBPIXEL |= {"widthd": 10.5, "heightd": 4.5}


@pytest.fixture
def areas(tmp_path):
    def measure(*rois):
        roiwrite(tmp_path / "a.zip", rois, name=[f"roi{n}" for n in range(len(rois))])
        points = np.random.default_rng(0).uniform(0, 250, (50, 2))
        result = nd.cluster(points, nd.DBSCAN(5, 5), region=tmp_path / "a.zip", chance_test=False)
        return result.regions["area"].tolist()

    return measure


@pytest.mark.parametrize(
    ("kind", "more", "area"),
    [
        (ROI_TYPE.RECT, {}, 20_000),
        (ROI_TYPE.OVAL, {}, np.pi * 5000),
        (ROI_TYPE.RECT, {"rounded_rect_arc_size": 80}, 20_000 - (4 - np.pi) * 40 * 40),
        (ROI_TYPE.RECT, {"rounded_rect_arc_size": 160}, 20_000 - (4 - np.pi) * 80 * 50),
        (ROI_TYPE.RECT, SUBPIXEL, 10.5 * 4.5),
        (ROI_TYPE.OVAL, SUBPIXEL, np.pi / 4 * 10.5 * 4.5),
    ],
)
def test_a_box_may_be_round_or_lie_between_pixels(areas, kind, more, area):
    assert areas(ImagejRoi(roitype=kind, **BOX, **more)) == pytest.approx([area], rel=0.003)


def test_a_spline_through_uneven_knots_has_the_area_that_imagej_fills(areas):
    roi = ImagejRoi.frompoints([[20, 30], [250, 40], [260, 70], [200, 220], [60, 120]])
    roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.SPLINE_FIT
    assert areas(roi) == pytest.approx([34_492], rel=0.003)


@pytest.mark.parametrize("curve", [[2, 50, 120, 100, 0], [3, 100 / 3, 80, 200 / 3, 80, 100, 0]])
def test_a_composite_has_curves_and_holes(areas, curve):
    hole = [0, 40, 10, 1, 60, 10, 1, 60, 20, 1, 40, 20, 4]
    path = np.float32([0, 0, 0, *curve, 4, *hole])
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path), **BOX)
    assert areas(roi) == pytest.approx([2 / 3 * 100 * 60 - 200], rel=0.003)


def test_a_caption_is_no_region(areas):
    caption = ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, text="control", **BOX)
    assert areas(caption, ImagejRoi(roitype=ROI_TYPE.RECT, **BOX)) == pytest.approx(
        [20_000], rel=0.003
    )
