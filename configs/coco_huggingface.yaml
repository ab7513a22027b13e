# DETR's preprocessing, in the batches that the detectors of transformers take.
# The reference model stands in for one of those.
model:
  class_path: lightning_data.models.Detector
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    target_format: huggingface
    recipe:
      name: detr
      max_size: 1333
    batch_size: 2
trainer:
  max_epochs: 300
  gradient_clip_val: 0.1
