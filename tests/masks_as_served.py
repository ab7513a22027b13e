"""The masks that a DataModule serves, without any op."""

from lightning_data.recipes import Recipe

AS_STORED = {"recipe": Recipe([], []), "returns": ("mask", "path"), "batch_size": 1, "num_workers": 0}


def masks_by_path(data, split="train"):
    """In the order served. `data` must have the options `AS_STORED`."""
    return {paths[0]: masks[0].numpy() for masks, paths in data.loader(split, mode="eval")}
