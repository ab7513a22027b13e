# Fine-tune a pretrained ResNet-18 on a folder of your own: add --data.data_dir FOLDER. It needs timm.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    backbone: resnet18.a1_in1k
    pretrained: true
    learning_rate: 0.001
data:
  class_path: lightning_data.ImageFolderDataModule
  init_args:
    data_dir: photos
    recipe: {name: pretrained, weights: resnet18.a1_in1k}  # the size, mean and deviation that they expect
    batch_size: 32
trainer:
  max_epochs: 10
  log_every_n_steps: 10
