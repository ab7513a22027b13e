"""What an audit has looked for and what it has not, so that an empty report is not taken for more than it is."""

from collections.abc import Collection, Sequence

from lightning_data.explore.label_masks import as_masks
from lightning_data.explore.parts import Part
from lightning_data.explore.similar.search import Search
from lightning_data.targets.objects import Objects


def scope(
    parts: Sequence[Part], search: Search | None, *, has_labels: bool, counted: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """What was looked for and what was not, each as phrases by a name: that of the kind of finding, if there is one.

    Args:
        parts: The splits that were read.
        search: `None` unless similar images were searched for.
        has_labels: Some rows have a label that a copy could contradict.
        counted: The splits whose classes were counted.
    """
    is_text = parts[0].reader is None
    targets = [part.source.row_targets for part in parts]
    objects = [target for target in targets if isinstance(target, Objects)]
    copies = "texts equal but for case and spacing" if is_text else "exact, resized or recompressed copies"
    done = {
        "layout": "labels or files that are not read",
        "unreadable": "unreadable rows",
        "blank": "texts without words" if is_text else "blank images",
        "duplicates": f"{copies} within a split",
    }
    undone = {}

    def note(kind: str, what: str, looked: bool, why_not: str) -> None:
        if looked:
            done[kind] = what
        else:
            undone[kind] = f"{what} ({why_not})"

    if len(parts) > 1:
        done["leaks"] = f"{copies} across splits"
    else:
        undone["leaks"] = "copies across splits (there is only one)"
    note("conflicts", "copies with different labels", has_labels, "no labels to compare")
    if counted:
        done["missing_classes"] = "missing classes"
        note("rare_classes", "rare classes", "train" in counted, "no training row has a class")
    if objects:
        done["boxes"] = "faulty boxes"
        note("masks", "faulty masks", any(one.masks is not None for one in objects), "masks=True is not set")
        has_keypoints = any(one.keypoints is not None for one in objects)
        note("keypoints", "faulty keypoints", has_keypoints, "keypoints=True is not set")
    if any(as_masks(target) is not None for target in targets):
        done["masks"] = "faulty masks"
    if is_text:
        undone["other_copies"] = "texts that were edited, shortened or reworded"
    else:
        done["tiny"] = "tiny images"
        if len(parts) > 1:
            note("similar", _similar(search), search is not None, "pass similar=True, or --similar")
        undone["similar_within_a_split"] = "cropped, shifted, mirrored or recoloured copies within a split"
        undone["other_copies"] = "turned copies, small crops, and other photographs of the same subject"
    undone["wrong_labels"] = "wrong labels"
    return done, undone


def _similar(search: Search | None) -> str:
    what = "cropped, shifted, mirrored or recoloured copies across splits"
    if search is None:
        return what
    if search.threshold is None:
        return f"{what} (listed from a score of {search.least:g}, and not excluded without a threshold)"
    return f"{what} (listed from a score of {search.least:g}, and excluded from {search.threshold:g})"
