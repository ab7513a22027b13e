# A small Faster R-CNN on Pascal VOC, or on any export in its format. Difficult objects are not trained on or scored.
# val_map_50 is the nearest to VOC's own measure, but is COCO's: it has 101 recall points.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: fasterrcnn_resnet18_small
data:
  class_path: lightning_data.VOCDataModule
  init_args:
    data_dir: VOCdevkit
    batch_size: 2
trainer:
  max_epochs: 26
