"""The search for copies that were cropped, shifted, mirrored or recoloured."""
