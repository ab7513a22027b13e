"""The networks that `Detector` trains: torchvision's, and three small ones that are built from its parts."""

from typing import Any

from torch import nn

_SMALL = ("fasterrcnn_resnet18_small", "maskrcnn_resnet18_small", "keypointrcnn_resnet18_small")
_FAMILIES = ["fasterrcnn_*", "retinanet_*", "fcos_*", "maskrcnn_*", "keypointrcnn_*"]
_WIDTH = 64  # channels of a small network's pyramid and heads, where torchvision's have 256 or 512
_BOX_FEATURES = 256
_POOLED_PIXELS = 7 * 7  # of torchvision's box pooling


def architectures() -> list[str]:
    """The names that `build_network` takes."""
    from torchvision import models

    return [*models.list_models(models.detection, include=_FAMILIES), *_SMALL]


def build_network(architecture: str, num_classes: int, pretrained_backbone: bool, **options: int) -> Any:
    """A detector. `num_classes` counts the background, and `options` are ``num_keypoints`` and those for sizes."""
    from torchvision import models

    weights = "DEFAULT" if pretrained_backbone else None
    if architecture in _SMALL:
        return _small_network(architecture, num_classes, weights, options)
    return models.get_model(architecture, weights_backbone=weights, num_classes=num_classes, **options)


def _small_network(architecture: str, num_classes: int, weights: str | None, options: dict[str, int]) -> Any:
    """A ResNet-18 with a narrow pyramid, narrow heads and few proposals, for images of 320 pixels."""
    from torchvision.models import resnet18
    from torchvision.models.detection import backbone_utils, faster_rcnn, keypoint_rcnn, mask_rcnn
    from torchvision.ops import FrozenBatchNorm2d

    trunk = resnet18(weights=weights, norm_layer=FrozenBatchNorm2d if weights else nn.BatchNorm2d)
    levels = {"layer1": "0", "layer2": "1", "layer3": "2", "layer4": "3"}
    settings = {
        "backbone": backbone_utils.BackboneWithFPN(trunk, levels, [64, 128, 256, 512], _WIDTH),
        "box_head": faster_rcnn.TwoMLPHead(_WIDTH * _POOLED_PIXELS, _BOX_FEATURES),
        "box_predictor": faster_rcnn.FastRCNNPredictor(_BOX_FEATURES, num_classes),
        "min_size": 320,
        "max_size": 640,
        "rpn_pre_nms_top_n_train": 300,
        "rpn_pre_nms_top_n_test": 150,
        "rpn_post_nms_top_n_train": 300,
        "rpn_post_nms_top_n_test": 100,
        "box_batch_size_per_image": 128,
        **options,
    }
    if architecture.startswith("fasterrcnn"):
        return faster_rcnn.FasterRCNN(**settings)
    if architecture.startswith("maskrcnn"):
        return mask_rcnn.MaskRCNN(
            mask_head=mask_rcnn.MaskRCNNHeads(_WIDTH, [_WIDTH] * 2, 1),
            mask_predictor=mask_rcnn.MaskRCNNPredictor(_WIDTH, _WIDTH, num_classes),
            **settings,
        )
    return keypoint_rcnn.KeypointRCNN(
        keypoint_head=keypoint_rcnn.KeypointRCNNHeads(_WIDTH, [_WIDTH] * 4),
        keypoint_predictor=keypoint_rcnn.KeypointRCNNPredictor(_WIDTH, settings.pop("num_keypoints")),
        box_detections_per_img=20,  # all that COCO scores
        **settings,
    )
