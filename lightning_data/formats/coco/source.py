"""The images and boxes of one annotation file."""

from collections.abc import Sequence
from dataclasses import replace

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import warn
from lightning_data.files.trees import Tree
from lightning_data.formats.coco.categories import Classes
from lightning_data.formats.coco.records import Records
from lightning_data.formats.labelled_images import LabelledImageSource
from lightning_data.targets.objects import annotate, as_xyxy


class CocoSource(LabelledImageSource):
    """The images that an annotation file lists, in its order, with their boxes.

    Args:
        records: What the file says.
        classes: How its categories are numbered.
        tree: Holds the images.
        folders: Where in the tree they may be.
        decoding: Decides the frame of an image whose size the file does not state.
        spot_check: Open some images, to see whether they have their stated sizes.
    """

    def __init__(
        self,
        records: Records,
        classes: Classes,
        tree: Tree,
        folders: Sequence[str],
        decoding: Decoding,
        spot_check: bool,
    ) -> None:
        super().__init__(
            tree,
            folders,
            records.file_names,
            records.sizes,
            decoding=decoding,
            spot_check=spot_check,
            describe_record=records.describe_image,
            advice="Say where they are with train_images=, val_images= or test_images=.",
        )
        objects = annotate(
            image_ids=records.image_ids,
            sizes=self.image_sizes,
            category_ids=classes.ids,
            rows=records.rows,
            xyxy=as_xyxy(records.xywh, "xywh", self.image_sizes),
            labels=classes.labels[records.labels],
            area=records.area,
            crowd=records.crowd,
            ids=records.ids,
            masks=records.masks,
            keypoints=records.keypoints,
            describe=lambda box: f"{records.name}: annotations[{records.places[box]}]",
        )
        if records.rotated:
            warn(
                f'{records.name} has {records.rotated:,} boxes with a "rotation" in their attributes. Each is served '
                "as its bbox stands, unrotated, so it may miss its object. Export upright boxes."
            )
        self.classes = classes.names
        self.box_annotations = replace(objects, unusable=self.unusable, placeholders=classes.placeholders)
        notes = {"annotations": records.name, **self.notes}
        if records.boxless:
            notes["annotations dropped for having no box"] = records.boxless
        self.notes = notes
