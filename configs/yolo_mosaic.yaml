# Ultralytics' pipeline on an export in YOLO's format, in the batches that its losses take. The reference model stands
# in for a YOLO. Mosaic stops 10 epochs before the recipe's `epochs`, so change these together with max_epochs.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: fasterrcnn_resnet18_small
data:
  class_path: lightning_data.YoloDataModule
  init_args:
    data_dir: export
    target_format: yolo
    recipe:
      name: yolo
      image_size: 320  # for the small network; Ultralytics has 640
      epochs: 100
    batch_size: 16
trainer:
  max_epochs: 100
