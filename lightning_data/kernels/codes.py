"""What the numbers mean that ops hand to kernels. This module compiles nothing."""

from enum import IntEnum, auto

# The numbers that describe one axis of one output image. Those that are intervals take two places.
SIZE = 0  # its length, in output pixels
START = 1  # where its first edge lies in the picture
STEP = 2  # picture pixels for each output pixel; negative if mirrored
KEPT = 3  # the output pixels that no crop has cut off and no pad has added since the last resize
SUPPORT = 5  # the part of the picture that was left at the last resize
FRAME = 7  # the canvas at the last resize, in the picture's coordinates: the filter does not reach beyond it

NEAREST = 0
RADII = {"nearest": NEAREST, "bilinear": 1, "bicubic": 2}


class Edit(IntEnum):
    """Named as in torchvision's policies. Beside each stands what its amount is. The warps come last."""

    IDENTITY = 0
    BRIGHTNESS = auto()  # a factor
    COLOR = auto()  # a factor, of saturation
    CONTRAST = auto()  # a factor
    SHARPNESS = auto()  # a factor
    HUE = auto()  # turns of the colour wheel
    POSTERIZE = auto()  # the bits to keep
    SOLARIZE = auto()  # the grey level, of 255, from which values are inverted
    INVERT = auto()
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    SHEARX = auto()  # a slope, about the top left corner
    SHEARY = auto()
    TRANSLATEX = auto()  # pixels
    TRANSLATEY = auto()
    ROTATE = auto()  # degrees anticlockwise
