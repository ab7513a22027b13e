# A small Mask R-CNN on COCO's instance masks. The paper's network is --model.architecture=maskrcnn_resnet50_fpn.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: maskrcnn_resnet18_small
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    masks: true
    batch_size: 2
trainer:
  max_epochs: 26
