# DETR's preprocessing, in batches of one fixed shape: 1333 x 1333 pixels and 100 boxes for each image.
model:
  class_path: lightning_data.models.Detector
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    target_format: padded
    max_boxes: 100
    recipe:
      name: detr
      max_size: 1333
    batch_size: 2
trainer:
  max_epochs: 300
  gradient_clip_val: 0.1
