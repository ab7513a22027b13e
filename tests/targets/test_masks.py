import io
import pickle
import re
from contextlib import suppress

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import lightning_data as ld
from lightning_data.targets.stored_mask import read_mask

AS_STORED = {"train_transforms": [], "eval_transforms": [], "val_split": 0, "shuffle": False, "num_workers": 0}
RED, GREEN, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 0)


class Drawn(ld.Source):
    """Black images with the given masks, which may be lists."""

    def __init__(self, masks, images=None, **arguments):
        self.stored = [np.array(mask) if isinstance(mask, list) else mask for mask in masks]
        self.images, self.reads = images, []
        self.mask_annotations = ld.Masks(self.masks, len(masks), describe="{}.png".format, **arguments)

    def __len__(self):
        return len(self.stored)

    def masks(self, rows):
        self.reads += rows.tolist()
        return [self.stored[row] for row in rows]

    def read(self, rows):
        if self.images is not None:
            return [self.images[row] for row in rows]
        masks = [Image.open(io.BytesIO(mask)) if isinstance(mask, bytes) else mask for mask in self.stored]
        return [np.zeros((*np.asarray(masks[row]).shape[:2], 3), np.uint8) for row in rows]


def module(masks, **options):
    source = masks if isinstance(masks, Drawn) else Drawn(masks)
    return ld.DataModule(source, **{"batch_size": len(source), **AS_STORED, **options})


def served(masks, **options):
    """The classes, and the first line of each mask."""
    data = module(masks, **options)
    return data.classes, data.batch()[1][:, 0].tolist()


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def palette_file(indices, colours):
    image = Image.fromarray(np.uint8([indices]))
    image.putpalette(np.uint8(colours).tobytes())
    return saved(image)


def suggestion(masks, **options):
    with pytest.raises(ld.DataError) as error:
        served(masks, **options)
    return eval(re.search(r"label_map=(\{.*\})", str(error.value))[1])


def test_stored_labels_are_served_as_they_are_and_255_beside_a_class_is_ignored():
    masks = [[[0, 1, 255]], [[0, 2, 2]], [[0, 0, 255]]]
    assert served(masks) == (["0", "1", "2"], [[0, 1, 255], [0, 2, 2], [0, 0, 255]])
    assert served(masks, ignore_index=-100)[1] == [[0, 1, -100], [0, 2, 2], [0, 0, -100]]


@pytest.mark.parametrize("classes", [None, ["road", "car"]])
@pytest.mark.parametrize("ignore_index", [255, -100])
@pytest.mark.parametrize("place", [0, 57, 99])
def test_one_mask_of_0_and_255_among_blank_ones_is_background_and_object(classes, ignore_index, place):
    masks = [[[0, 255 * (row == place)]] for row in range(100)]
    found, labels = served(masks, classes=classes, ignore_index=ignore_index)
    assert found == (classes or ["0", "1"])
    assert labels == [[0, int(row == place)] for row in range(100)]


@pytest.mark.parametrize("classes", [["car"], ["road", "car", "bus"]])
def test_masks_of_0_and_255_under_other_than_two_classes_are_refused(classes):
    assert suggestion([[[0, 255]]] * 3, classes=classes) == {0: 0, 255: 1}


@pytest.mark.parametrize("place", [0, 57, 99])
@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c"]])
def test_a_mask_of_0_and_255_among_masks_of_labels_is_refused_by_name(place, classes):
    masks = [[[0, 255 if row == place else 1]] for row in range(100)]
    with pytest.raises(ld.DataError, match=rf"^{place}\.png has only the values 0 and 255"):
        served(masks, classes=classes)
    assert served(masks, classes=classes, label_map=suggestion(masks, classes=classes))[1] == [[0, 1]] * 100


@pytest.mark.parametrize("label", [255, "ignore", None])
def test_a_label_map_that_ignores_the_only_object_is_refused(label):
    with pytest.raises(ValueError, match="nothing to learn"):
        served([[[0, 255]]], label_map={0: 0, 255: label})


@pytest.mark.parametrize("label_map", [{0: 0, 1: 1, 255: "ignore"}, {0: 0, 1: 1, "other": "ignore"}])
def test_a_stated_map_cannot_ignore_255_where_no_mask_has_another_object(label_map):
    masks = [[[0, 255 * (row == 57)]] for row in range(100)]
    assert suggestion(masks, label_map=label_map) == suggestion(Drawn(masks, label_map=label_map)) == {0: 0, 255: 1}
    assert served([*masks, [[1, 0]]], label_map=label_map)[1] == [*(mask[0] for mask in masks), [1, 0]]


@pytest.mark.parametrize(
    ("masks", "labels"),
    [
        ([[[0, 128, 255]]], [[0, 1, 2]]),
        ([[[0, 38, 75]]], [[0, 1, 2]]),
        ([[[1, 2, 3]]], [[0, 1, 2]]),
        ([[[1, 2, 255]]], [[0, 1, 255]]),
        ([[[0, 65535]]], [[0, 1]]),
        ([[[*range(256)]]], [[0] * 128 + [1] * 128]),
        ([[[RED, BLACK, GREEN]]], [[2, 0, 1]]),
        ([palette_file([0, 1], [BLACK, RED]), palette_file([0, 1], [BLACK, GREEN])], [[0, 2], [0, 1]]),
        ([saved(Image.fromarray(np.uint8([[0] * 5 + [255] * 6])), "JPEG")], [[0] * 5 + [1] * 6]),
    ],
    ids=["thirds", "greyed colours", "from 1", "from 1 with void", "16 bits", "soft", "colours", "palettes", "JPEG"],
)
def test_ambiguous_values_ask_for_a_label_map_that_works_as_it_is_suggested(masks, labels):
    assert served(masks, label_map=suggestion(masks))[1] == labels


def test_the_classes_are_counted_in_every_mask_of_every_split():
    masks = [[[0, 1]]] * 700
    data = ld.DataModule(Drawn(masks), test=Drawn([*masks, [[0, 2]]]))
    assert data.num_classes == 3


@pytest.mark.parametrize("options", [{"classes": ["a", "b"]}, {"label_map": {0: 0, 1: 1}}])
def test_known_classes_spare_reading_the_masks(options):
    source = Drawn([np.array([[0, 1]])] * 2000)
    source.read = lambda rows: np.zeros((len(rows), 1, 2, 3), np.uint8)
    data = ld.DataModule(source, **options)
    data.info()
    data.state_dict()
    assert data.num_classes == 2
    assert len(set(source.reads)) < 100


def test_a_value_that_is_no_class_names_its_file_and_can_be_skipped():
    masks = [[[0, 7 if row == 3 else 1]] for row in range(8)]
    with pytest.raises(ld.DataError, match=r"3\.png has the value 7, which is none of the 2 classes"):
        served(masks, classes=["a", "b"])
    with pytest.warns(ld.DataWarning, match=r"3\.png"):
        assert served(masks, classes=["a", "b"], on_error="skip")[1] == [[0, 1]] * 8


@pytest.mark.parametrize("red", [RED, "#FF0000", "255,0,0", "(255, 0, 0)", "255 0 0", tuple(np.uint8(RED))])
def test_colours_are_looked_up_in_rgb_palette_and_grey_files(red):
    masks = [[[RED, BLACK]], palette_file([0, 1], [RED, BLACK]), [[0, 0]], [[GREEN, RED]]]
    found = served(masks, label_map={BLACK: "soil", red: "weed", "other": "ignore"})
    assert found == (["soil", "weed"], [[1, 0], [1, 0], [0, 0], [255, 1]])


@pytest.mark.parametrize("label_map", [{0: 1, 1: 0}, {0: 1, 255: 0}, {range(128): 1, "128-255": 0}])
def test_white_in_a_file_of_one_bit_is_1_or_255(label_map):
    assert served([saved(Image.fromarray(np.array([[True, False]])))], label_map=label_map)[1] == [[0, 1]]


def test_a_threshold_cuts_the_greys_of_a_file_that_was_shrunk_to_a_palette():
    shrunk = palette_file([0, 1, 2], [[200] * 3, BLACK, [100] * 3])
    assert served([shrunk], label_map={"0-127": 0, "128-255": 1})[1] == [[1, 0, 0]]
    assert served([shrunk], label_map={0: 0, 1: 1, 2: 2})[1] == [[0, 1, 2]]


@given(
    stored=arrays(np.uint16, (3, 5), elements=st.sampled_from([0, 1, 255, 256, 65535])),
    labels=st.permutations([0, 1, 2, 299, "ignore"]),
    ignore_index=st.sampled_from([-100, -1, 300, 70000]),
)
def test_labels_and_counts_equal_a_lookup_of_each_pixel(stored, labels, ignore_index):
    label_map = dict(zip([0, 1, 255, 256, 65535], labels, strict=True))
    data = module([stored], label_map=label_map, ignore_index=ignore_index)
    expected = [[ignore_index if label_map[value] == "ignore" else label_map[value] for value in row] for row in stored]
    assert data.batch()[1].tolist() == [expected]
    counts = data.statistics().class_counts.get("train", np.zeros(300))
    assert counts.tolist() == [np.equal(expected, label).sum() for label in range(300)]


@pytest.mark.parametrize(
    ("count", "ignore_index", "dtype"), [(255, 255, np.uint8), (128, -100, np.int8), (129, -1, np.int16)]
)
def test_labels_travel_in_the_smallest_type(count, ignore_index, dtype):
    data = module([[[0, count - 1]]], classes=list(map(str, range(count))), ignore_index=ignore_index)
    (labels,) = data._corpus.sources["train"].row_targets.labels([0])
    assert (labels.dtype, labels.tolist()) == (dtype, [[0, count - 1]])


def test_255_among_many_classes_needs_another_ignore_index():
    masks = [[[*range(300)]]]
    with pytest.raises(ld.DataError, match="ignore_index=-100"):
        served(masks)
    assert served(masks, ignore_index=-100)[1] == [[*range(300)]]


def test_the_options_rename_choose_among_or_replace_the_classes_of_the_data():
    source = Drawn([[[7, 8, 9, 0]]], label_map={7: 0, 8: 1, 9: 2, "other": "ignore"}, classes=["road", "car", "bus"])
    assert served(source) == (["road", "car", "bus"], [[0, 1, 2, 255]])
    assert served(source, classes=["a", "b", "c"]) == (["a", "b", "c"], [[0, 1, 2, 255]])
    assert served(source, classes=["bus", "road"], ignore_index=-1) == (["bus", "road"], [[1, -1, 0, -1]])
    assert served(source, label_map={"8-9": 1, "other": 0}) == (["0", "1"], [[0, 1, 1, 0]])
    with pytest.raises(ld.DataError, match="the data has the 3 classes"):
        served(source, classes=["road", "lorry"])


def test_classes_of_one_name_stay_apart():
    names = ["wall", "screen", "screen"]
    assert served(Drawn([[[0, 1, 2]]], classes=names), classes=names) == (names, [[0, 1, 2]])


def test_masks_are_no_label_for_each_row():
    with pytest.raises(ld.DataError, match="no label for each row"):
        module([[[0, 1]]]).targets()


def test_a_table_of_colours_over_masks_of_numbers_only_names_the_classes():
    source = Drawn([[[0, 1]]], label_map={RED: 0, GREEN: 1}, classes=["weed", "crop"])
    assert served(source) == (["weed", "crop"], [[0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_map": {}}, "must map"),
        ({"label_map": [0, 255]}, "must map"),
        ({"label_map": {"road": 0}}, "A key is what masks store"),
        ({"label_map": {(256, 0, 0): 0}}, "A key is what masks store"),
        ({"label_map": {0: 0, RED: 1}}, "either values or colours"),
        ({"label_map": {"0-128": 0, "128-255": 1}}, "overlap"),
        ({"label_map": {0: 0, 1: 0.5}}, "A label is"),
        ({"label_map": {0: 0, 1: -1}}, "ignore_index is 255"),
        ({"label_map": {0: 0, 1: "car"}}, "both numbers and names"),
        ({"label_map": {0: 0, 1: 10**12}}, "up to 65,536 classes"),
        ({"label_map": {0: 0, 1: "cars"}, "classes": ["road", "car"]}, 'Did you mean "car"'),
        ({"ignore_index": None}, "whole number"),
        ({"balance_classes": True}, "class_weights"),
        ({"task": "multiclass"}, "has masks"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        served([[[0, 1]]], **options)


def test_a_label_map_of_colours_is_saved_as_plain_data(tmp_path):
    data = module([[[RED, BLACK]]], label_map={BLACK: np.int64(0), RED: 1, GREEN: None})
    torch.save(dict(data.hparams), tmp_path / "options")
    label_map = yaml.safe_load(yaml.safe_dump(torch.load(tmp_path / "options", weights_only=True)["label_map"]))
    assert label_map == {"#000000": 0, "#ff0000": 1, "#00ff00": "ignore"}
    assert pickle.loads(pickle.dumps(data)).batch()[1].tolist() == [[[1, 0]]]


def test_an_option_that_is_set_later_changes_the_labels():
    data = module([[[0, 255]]])
    assert data.batch()[1].tolist() == [[[0, 1]]]
    data.label_map = {255: "road", 0: "car"}
    assert (data.classes, data.batch()[1].tolist()) == (["road", "car"], [[[1, 0]]])


@pytest.mark.parametrize(
    ("masks", "options", "message"),
    [
        ([[[0, 1]]] * 4, {"label_map": {0: 1, 1: 0}}, "label_map, classes or ignore_index has changed"),
        ([[[0, 1]]] * 4, {"ignore_index": -1}, "label_map, classes or ignore_index has changed"),
        ([[[1, 0]]] * 4, {}, "the training data has changed"),
    ],
)
def test_a_resumed_loader_notices_other_labels_and_other_masks(masks, options, message):
    state = module([[[0, 1]]] * 4).loader("train").state_dict()
    module([[[0, 1]]] * 4).loader("train").load_state_dict(state)
    with pytest.warns(ld.DataWarning, match=message):
        module(masks, **options).loader("train").load_state_dict(state)


@pytest.mark.filterwarnings("ignore:The mask of row 0 fits it only")
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("apply_exif", [True, False])
@pytest.mark.parametrize("drawn_upright", [True, False])
def test_a_mask_lies_on_a_photograph_that_exif_turns(orientation, apply_exif, drawn_upright):
    from PIL.ImageOps import exif_transpose

    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.arange(6, dtype=np.uint8).reshape(2, 3)
    photo = saved(Image.fromarray(stored), exif=exif)
    mask = np.asarray(exif_transpose(Image.open(io.BytesIO(photo)))) if drawn_upright else stored
    images, masks = module(Drawn([mask], [photo]), apply_exif=apply_exif).batch()
    assert masks.shape[1:] == ((3, 2) if apply_exif else (2, 3))
    assert images[:, 0].tolist() == masks.tolist()


def test_a_mask_of_another_size_names_both_files():
    with pytest.raises(ld.DataError, match=r"0\.png is 2 wide and 1 high, but its image, row 0, is 1 wide and 2 high"):
        served(Drawn([[[0, 1]]], [np.zeros((2, 1, 3), np.uint8)]))


def test_the_soft_masks_of_tiles_are_cut_at_half(samples):
    files = sorted(samples.glob("masks_tiles/*/Imgs/*.png"))
    source = Drawn([file.read_bytes() for file in files])
    data = module(source, label_map=suggestion(source), batch_size=1)
    for file, (_, mask) in zip(files, data.loader("train"), strict=True):
        assert np.array_equal(mask[0], np.asarray(Image.open(file).convert("L")) >= 128)


@pytest.mark.parametrize(
    ("indices", "greys", "labels"),
    [([1, 0, 0], [255, 0], [0, 1, 1]), ([2, 1, 0], [2, 1, 0], [0, 1, 2]), ([0, 1, 1], [0, 5], [0, 1, 1])],
)
def test_a_palette_whose_greys_contradict_its_indices_is_asked_about(indices, greys, labels):
    masks = [palette_file(indices, [[grey] * 3 for grey in greys])]
    with pytest.raises(ld.DataError, match="greys suggest other labels"):
        served(masks)
    assert served(masks, label_map=suggestion(masks))[1] == [labels]


def test_another_palette_in_a_mask_that_set_up_did_not_read_is_an_error():
    source = Drawn([palette_file([0, 1], [BLACK, RED])] * 60)
    module(source, classes=["ground", "car"]).indices("train")
    unread = min(set(range(60)) - set(source.reads))
    source.stored[unread] = palette_file([1, 0], [RED, BLACK])
    with pytest.raises(ld.DataError, match=f"{unread}.png shows the index 0 as #ff0000"):
        served(source, classes=["ground", "car"])
    assert served(source, label_map={BLACK: 0, RED: 1})[1] == [[0, 1]] * 60


@pytest.mark.parametrize(
    ("format", "lossy", "exact"),
    [("WEBP", {}, {"lossless": True}), ("TIFF", {"compression": "jpeg"}, {"compression": "tiff_lzw"})],
)
def test_lossy_compression_is_noticed_in_any_format(format, lossy, exact):
    mask = Image.fromarray(np.uint8([[0, 1, 2, 0]] * 4))
    assert served([saved(mask, format, **exact)])[1] == [[0, 1, 2, 0]]
    with pytest.raises(ld.DataError, match="compressed with loss"):
        served([saved(mask, format, **lossy)])


def test_255_stays_ignored_beside_a_class_called_ignore():
    assert served([[[0, 1, 2, 255]]], classes=["ground", "ignore", "car"])[1] == [[0, 1, 2, 255]]


def test_classes_that_leave_out_the_background_are_told_so():
    with pytest.raises(ld.DataError, match=re.escape('classes=["background", "cat", ...]')):
        served([[[0, 1, 2]]], classes=["cat", "dog"])


def test_a_map_of_only_other_is_told_what_it_lacks():
    with pytest.raises(ValueError, match='only the key "other"'):
        served([[[0, 1]]], label_map={"other": 1})


def test_a_damaged_png_never_gives_other_values():
    values = np.random.default_rng(0).integers(0, 3, (16, 16)).astype(np.uint8)
    content = saved(Image.fromarray(values))
    for place in range(len(content)):
        for bit in range(8):
            damaged = bytearray(content)
            damaged[place] ^= 1 << bit
            with suppress(ld.DataError):
                assert np.array_equal(read_mask(damaged, "a.png").values, values)


def test_a_source_may_keep_something_else_under_the_name_mask_annotations():
    source = Drawn([[[0, 1]]] * 2)
    source.mask_annotations, source.columns = np.zeros((2, 1, 2)), {"label": [0, 1]}
    assert module(source).batch()[1].tolist() == [0, 1]
    with pytest.raises(ld.DataError, match="mask_annotations must be Masks"):
        module(source, task="segmentation").batch()
