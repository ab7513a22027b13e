"""The shapes that a batch of images with boxes can take, one for each ``target_format``."""
