# Simple Copy-Paste with large-scale jitter, at the 320 pixels of the small Mask R-CNN. The paper has 1024: for that,
# set the recipe's image_size and the model's min_size and max_size to it.
model:
  class_path: lightning_data.models.Detector
  init_args:
    architecture: maskrcnn_resnet18_small
    min_size: 320
    max_size: 320
data:
  class_path: lightning_data.CocoDataModule
  init_args:
    data_dir: coco
    masks: true
    recipe:
      name: copy_paste
      image_size: 320
    batch_size: 2
trainer:
  max_epochs: 100
