"""Label masks in summaries, pictures, statistics, class weights and the audit."""

import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from sklearn.utils.class_weight import compute_class_weight

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.explore.label_masks import described_map
from lightning_data.explore.regions import class_colour
from lightning_data.targets.label_map import LabelMap
from tests.layouts import segmentation
from tests.layouts.segmentation import labels_of, save, write_pair


class Planes(ld.Source):
    """Grey images under some masks."""

    def __init__(self, masks, classes):
        self.masks = np.asarray(masks)
        self.mask_annotations = ld.Masks(self.masks.__getitem__, len(masks), classes=classes)

    def __len__(self):
        return len(self.masks)

    def read(self, rows):
        return np.full((*self.masks[rows].shape, 3), 100, np.uint8)


def served(masks, classes, ops=(), **options):
    ops = {"train_transforms": [*ops, T.ToRange()], "eval_transforms": [T.ToRange()]}
    return ld.DataModule(Planes(masks, classes), val_split=0, num_workers=0, **ops, **options)


def legend_of(figure):
    (legend,) = figure.legends
    return {text.get_text(): patch for text, patch in zip(legend.get_texts(), legend.get_patches(), strict=True)}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    segmentation.write(folder)
    masks = folder / "masks/train"
    (masks / "00.png").unlink()
    (masks / "01.png").write_bytes((masks / "01.png").read_bytes()[:60])
    save(masks / "02.png", labels_of(2)[:40])
    save(masks / "03.png", np.where(labels_of(3) == 2, 77, labels_of(3)).astype(np.uint8))
    save(masks / "04.png", np.full((48, 64), 255, np.uint8))
    save(masks / "05.png", np.zeros((48, 64), np.uint8))
    (folder / "images/train/06.jpg").unlink()
    write_pair(folder / "images/train/leak.jpg", masks / "leak.png", 16)
    write_pair(folder / "images/train/twin.jpg", masks / "twin.png", 7)
    return folder


@pytest.mark.parametrize("ignore_index", [255, -100])
def test_show_tints_each_class_in_its_legends_colour_and_hatches_what_is_ignored(ignore_index):
    mask = np.array([[0, 1], [3, 255]], np.uint8).repeat(20, 0).repeat(20, 1)
    classes = ["_background_", "$a^$", "absent", "<b>"]
    figure = served([mask], classes, [T.RandomHorizontalFlip(1)], ignore_index=ignore_index).show(index=0, count=1)
    figure._repr_png_()  # would fail on the dollars, were they read as mathematics
    legend = legend_of(figure)
    assert list(legend) == ["0 _background_", "1 $a^$", "3 <b>", "ignored"]
    original, mirrored = (np.asarray(axes.images[0].get_array()) for axes in figure.axes)
    for pixels in original, mirrored[:, ::-1]:
        assert (pixels[:20, :20] == 100).all()
        for title, inside in ("1 $a^$", pixels[:19, 21:]), ("3 <b>", pixels[21:, :19]):
            tint = 0.45 * 100 + 0.55 * 255 * np.array(legend[title].get_facecolor()[:3])
            assert np.abs(inside - tint).max() <= 1
        assert np.unique(pixels[20:, 20:]).tolist() == [52, 208]


def test_an_image_without_a_mask_is_shown_as_it_is(tmp_path):
    segmentation.write(tmp_path)
    write_pair(tmp_path / "images/test/new.png", None, 30)
    figure = ld.SegmentationDataModule(tmp_path, train_transforms=[], eval_transforms=[]).show("predict")
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), segmentation.COLOURS[labels_of(30)])
    assert not figure.legends


def test_a_class_has_one_colour_whatever_else_is_shown():
    stripes = np.arange(4, dtype=np.uint8).repeat(8)[None].repeat(32, 0)
    all_four, two = (legend_of(served([mask], list("abcd")).show()) for mask in (stripes, stripes // 3 * 3))
    assert all_four["3 d"].get_facecolor() == two["3 d"].get_facecolor()


def test_150_classes_have_distinct_colours_their_labels_on_the_picture_and_a_legend_that_fits():
    colours = [np.multiply(to_rgb(class_colour(label)), 255) for label in range(150)]
    assert min(np.linalg.norm(one - other) for one, other in combinations(colours[:21], 2)) > 50
    assert len(set(map(tuple, colours))) == 150
    mask = np.arange(150, dtype=np.uint8).reshape(10, 15).repeat(12, 0).repeat(12, 1)
    figure = served([mask], [f"class {label} with a very long name indeed" for label in range(150)]).show()
    (axes,) = figure.axes
    assert [mask[int(text.get_position()[1]), int(text.get_position()[0])] for text in axes.texts] == list(range(150))
    assert [text.get_text() for text in axes.texts] == [str(label) for label in range(150)]
    box = figure.legends[0].get_window_extent()
    assert len(legend_of(figure)) == 150
    assert box.x1 <= figure.bbox.x1
    assert box.y1 <= axes.get_window_extent().y0


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([255, -1]))
def test_pixels_are_counted_and_weighed_as_scikit_learn_does(seed, ignore_index):
    rng = np.random.default_rng(seed)
    masks = rng.choice([0, 1, 3, 255], (40, 6, 8), p=rng.dirichlet([3] * 4)).astype(np.uint8)
    data = served(masks, list("abcd"), ignore_index=ignore_index, train_subset=35)
    masks = masks[data.indices()]
    pixels = masks[masks != 255]
    statistics = data.statistics()
    assert statistics.class_counts["train"].tolist() == np.bincount(pixels, minlength=4).tolist()
    assert statistics.ignored_pixels == {"train": (masks == 255).sum()}
    expected = np.zeros(4)
    expected[np.unique(pixels)] = compute_class_weight("balanced", classes=np.unique(pixels), y=pixels)
    np.testing.assert_allclose(data.class_weights(), expected, rtol=1e-6)


def test_statistics_print_and_plot_each_classs_share():
    statistics = served([np.array([[0] * 2 + [1] * 5 + [255] * 3] * 4, np.uint8)], ["a", "b", "c"]).statistics()
    assert "b 50%; a 20%; ignored 30%" in str(statistics)
    axes = statistics.show().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["b", "a", "(ignored)"]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([50, 20, 30])


def test_the_plot_of_many_classes_sums_up_the_small_ones():
    mask = np.arange(100, dtype=np.uint8).reshape(10, 10)
    axes = served([mask], [f"c{label}" for label in range(100)]).statistics().show().axes[0]
    assert axes.get_yticklabels()[-1].get_text() == "the other 77"
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([1] * 23 + [77])


def test_counting_stops_at_a_bad_mask_unless_told_to_skip_it(tmp_path):
    segmentation.write(tmp_path)
    save(tmp_path / "masks/train/03.png", labels_of(3) + 9)
    for count in ld.DataModule.statistics, ld.DataModule.class_weights:
        with pytest.raises(ld.DataError, match=r"03\.png has the values 9, 10.*on_error"):
            count(ld.SegmentationDataModule(tmp_path))
    statistics = ld.SegmentationDataModule(tmp_path, on_error="skip").statistics()
    others = np.stack([labels_of(number) for number in range(16) if number != 3])
    assert statistics.class_counts["train"].tolist() == np.bincount(others.ravel()).tolist()
    assert statistics.unreadable == 1


@pytest.mark.parametrize(
    ("label_map", "text"),
    [
        ({0: "ignore", 1: 0, 2: 1, 3: 2, 255: 255}, "0 -> ignore, 1-3 -> 0-2, 255 -> ignore"),
        ({0: "ignore", 1: "ignore", 2: 1, 3: 1, 5: 2, 6: 0}, "0-1 -> ignore, 2 -> 1, 3 -> 1, 5 -> 2, 6 -> 0"),
        ({"0-127": 0, 128: 1, "129-255": 2}, "0-127 -> 0, 128 -> 1, 129-255 -> 2"),
        ({"#000001": 1, "#000002": 0, "other": "ignore"}, "#000002 -> 0, #000001 -> 1, other -> ignore"),
    ],
)
def test_a_label_map_is_told_in_ranges(label_map, text):
    assert described_map(LabelMap.of(label_map, list("abc"), 255)) == text


def test_info_tells_the_map_and_ignore_index_from_a_sample_of_the_masks():
    source, asked = Planes(np.tile(np.array([0, 255], np.uint8), (500, 4, 2)), ["floor", "crack"]), set()
    source.mask_annotations.read = lambda rows: asked.update(rows.tolist()) or source.masks[rows]
    info = ld.DataModule(source, ignore_index=-100).info()
    assert info.label_maps["train"] == "0 -> 0, 255 -> 1"
    assert "0 -> 0, 255 -> 1" in str(info)
    assert "ignore_index=-100" in str(info)
    assert len(asked) < 100


def test_the_audit_names_each_faulty_mask_where_loading_raises(faulty):
    data = ld.SegmentationDataModule(faulty)
    with pytest.raises(ld.DataError):
        data.batch()
    report = data.audit()
    found = {finding.items[0].name: (finding.reason, finding.items[0].excluded) for finding in report.masks}
    expected = {
        "images/train/00.jpg": ("images/train/00.jpg has no mask", True),
        "images/train/01.jpg": ("masks/train/01.png cannot be decoded", True),
        "images/train/02.jpg": ("masks/train/02.png is 64 wide and 40 high", True),
        "images/train/03.jpg": ("masks/train/03.png has the value 77", True),
        "images/train/04.jpg": ("masks/train/04.png is empty: every pixel is ignored", True),
        "images/train/05.jpg": ('masks/train/05.png is empty: it has no class but "background"', False),
        "masks/train/06.png": ("The mask masks/train/06.png has no image", True),
    }
    assert {name: (reason[: len(expected[name][0])], out) for name, (reason, out) in found.items()} == expected
    assert list(report.findings) == ["leaks", "duplicates", "masks"]
    assert str(faulty) not in report.to_json()


def test_without_classes_a_lone_stray_value_is_asked_about_with_its_file(faulty, tmp_path):
    shutil.copytree(faulty, tmp_path / "set", ignore=shutil.ignore_patterns("classes.txt"))
    with pytest.raises(ld.DataError, match=r"Only .*03\.png has the value 77"):
        ld.SegmentationDataModule(tmp_path / "set").audit()


def test_what_the_audit_leaves_loads(faulty, tmp_path):
    (tmp_path / "audit.json").write_text(ld.SegmentationDataModule(faulty).audit().to_json())
    options = {"image_size": 32, "batch_size": 1, "num_workers": 0}
    clean = ld.SegmentationDataModule(faulty, exclude=tmp_path / "audit.json", **options)
    assert clean.paths() == [f"images/train/{number:02}.jpg" for number in (5, *range(7, 16))]
    assert len(list(clean.loader("train"))) == 10
    assert [finding.items[0].name for finding in clean.audit().masks] == ["images/train/05.jpg"]


def test_the_audit_draws_where_a_mask_is_wrong(faulty):
    report = ld.SegmentationDataModule(faulty).audit()
    tiles = {finding.items[0].name[-6:-4]: report._picture(finding.items[0]) for finding in report.masks}
    shares = {name: {region.name: region.share for region in tile.regions} for name, tile in tiles.items()}
    assert shares["02"]["ignored"] == pytest.approx(8 / 48)
    assert shares["03"]["unknown value"] == pytest.approx((labels_of(3) == 2).mean())
    assert (shares["00"], shares["01"], shares["04"]) == ({}, {}, {"ignored": 1})
    assert "unknown value" in legend_of(report.show("masks", count=9))


def test_class_names_stay_text_on_the_audits_page(faulty):
    page = ld.SegmentationDataModule(faulty, classes=["<script>", "a", "b", "c"]).audit().to_html()
    assert "</i>&lt;script&gt;</span>" in page
    assert "<script>" not in page


def test_a_copy_with_a_sound_mask_outlasts_one_without(tmp_path):
    segmentation.write(tmp_path)
    shutil.copy(tmp_path / "images/train/00.jpg", tmp_path / "images/train/0.jpg")
    assert ld.SegmentationDataModule(tmp_path).audit().exclusions == {"train": ["images/train/0.jpg"]}


def test_scarce_classes_are_told_by_images_not_by_pixels():
    masks = np.zeros((20, 16, 16), np.uint8)
    masks[:, 0, 0], masks[0, 8:] = 1, 2
    report = served(masks, ["ground", "speck", "lake", "none"]).audit()
    assert [(finding.name, finding.count) for finding in report.rare_classes] == [("lake", 1)]
    assert [finding.name for finding in report.missing_classes] == ["none"]


def test_a_class_0_without_a_name_is_not_tinted():
    legend = legend_of(served([np.eye(8, dtype=np.uint8)], None).show())
    assert [legend[name].get_facecolor()[3] for name in "01"] == [0, 1]


def test_a_wrongly_sized_mask_is_not_counted(tmp_path):
    for name, side in ("a", 4), ("b", 6):
        save(tmp_path / f"images/{name}.png", np.zeros((4, 4, 3), np.uint8))
        save(tmp_path / f"masks/{name}.png", np.eye(side, dtype=np.uint8))
    for count in "statistics", "class_weights":
        with pytest.raises(ld.DataError, match=r"b\.png is 6 wide"):
            getattr(ld.SegmentationDataModule(tmp_path, val_split=0), count)()
    statistics = ld.SegmentationDataModule(tmp_path, val_split=0, on_error="skip").statistics()
    assert (statistics.class_counts["train"].tolist(), statistics.unreadable) == ([12, 4], 1)


def test_a_data_set_that_draws_its_sizes_has_no_wrongly_sized_masks():
    class Resized:
        def __len__(self):
            return 6

        def __getitem__(self, row):
            side = np.random.randint(8, 40)
            return np.zeros((side, side, 3), np.uint8), np.eye(side, dtype=np.uint8)

    data = ld.TorchDatasetDataModule(Resized(), task="segmentation", val_split=0)
    assert not data.audit().masks
    assert data.class_weights().argmax() == 1
