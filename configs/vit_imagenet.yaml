# The Vision Transformer pipeline on ImageNet-2012, or any subset of it.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    backbone: null  # a small CNN; with timm installed, vit_tiny_patch16_224 or any other of its models
    learning_rate: 0.001
data:
  class_path: lightning_data.ImageNetDataModule
  init_args:
    data_dir: data
    recipe: {name: vit, image_size: 224}
    batch_size: 64
    eval_batch_size: 128
    drop_last: false
    folder_rule: timm
trainer:
  max_epochs: 30
