"""Images with a mask file each, for semantic segmentation."""
