# DeiT's augmentation on ImageNet-2012, or any subset of it.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    backbone: null  # a small CNN; with timm installed, deit_tiny_patch16_224 or any other of its models
    learning_rate: 0.001
    weight_decay: 0.05
data:
  class_path: lightning_data.ImageNetDataModule
  init_args:
    data_dir: data
    recipe: {name: deit, image_size: 224}
    repeats: 3
    batch_size: 64
    eval_batch_size: 128
trainer:
  max_epochs: 300
