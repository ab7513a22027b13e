# Train a ResNet-18 on tar shards with a "cls" in each sample: add --data.data_dir FOLDER or URL. It needs timm.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    backbone: resnet18
    learning_rate: 0.001
data:
  class_path: lightning_data.WebDatasetDataModule
  init_args:
    data_dir: shards  # with names such as train-000.tar and val-000.tar
    global_batch_size: 256
trainer:
  max_epochs: 90
