"""Masks and keypoints in a user's own source."""

import numpy as np
import pytest

from lightning_data.errors import DataError
from lightning_data.targets.keypoints import Keypoints
from tests.painted_objects import Painted, served


def test_they_are_served_as_they_were_given():
    data = served([], source := Painted())
    for sample, masks, points in zip(data.samples(data.batch("val")), source.masks, source.keypoints, strict=True):
        assert np.array_equal(sample.masks, masks)
        assert np.array_equal(sample.keypoints, np.dstack([points, np.full((3, 3), 2)]))


@pytest.mark.parametrize("part", ["masks", "keypoints"])
def test_asking_for_what_the_source_lacks_is_refused(part):
    with pytest.raises(DataError, match=f"{part}=True, but .* have no {part}"):
        served([], Painted(**{part: None, "keypoint_names": None})).setup()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"masks": [[np.ones((5, 5))] * 2]}, "2 masks, but 3 boxes"),
        ({"masks": [np.ones((3, 5, 5))]}, r"row 0 has a mask whose height and width are \[5, 5\]"),
        ({"masks": [[np.arange(25).reshape(5, 5)] * 3]}, "0 and one other value"),
        ({"keypoints": [np.ones((3, 9))]}, r"should have \(K, 3\) or \(K, 2\)"),
        ({"keypoint_names": ["nose"]}, "names 1 keypoints, but each object has 3"),
        ({"keypoints": None}, "Pass keypoints too"),
        ({"mirror": [1, 2, 0]}, "mirror pairs"),
    ],
)
def test_what_does_not_fit_the_boxes_is_refused(given, message):
    with pytest.raises(DataError, match=message):
        Painted(count=1, **given)


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        (["L_Eye", "tail", "R_Eye"], (2, 1, 0)),
        (["topLeft", "topRight", "LHip", "RHip"], (1, 0, 3, 2)),
        (["left ear 1", "right ear 1", "bright spot"], (1, 0, 2)),
        (["tip"], (0,)),
        (["head", "tail"], None),
        (["left_eye", "right_eye", "left_ear"], None),
    ],
)
def test_mirror_pairs_are_found_from_the_names(names, mirror):
    assert Keypoints.of(np.zeros((0, len(names), 3)), names).mirror == mirror
