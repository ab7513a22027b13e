# A small CNN on CIFAR-10, with its usual recipe. A stratified tenth of the training rows is for validation.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    width: 64
data:
  class_path: lightning_data.CIFAR10DataModule
  init_args:
    data_dir: data
    batch_size: 128
trainer:
  max_epochs: 30
