# Faster R-CNN on COCO, or on any export in its format. The network resizes and normalises by itself.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: fasterrcnn_mobilenet_v3_large_320_fpn
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    batch_size: 2
trainer:
  max_epochs: 26
