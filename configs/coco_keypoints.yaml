# A small Keypoint R-CNN on COCO's people. The paper's network is --model.architecture=keypointrcnn_resnet50_fpn.
# For data with other than 17 points, pass --model.num_keypoints.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: keypointrcnn_resnet18_small
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    keypoints: true
    batch_size: 2
trainer:
  max_epochs: 46
