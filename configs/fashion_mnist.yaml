# A small CNN on Fashion-MNIST, with its usual recipe. A stratified tenth of the training rows is for validation.
model:
  class_path: lightning_data.models.Classifier
data:
  class_path: lightning_data.FashionMNISTDataModule
  init_args:
    data_dir: data
    batch_size: 128
trainer:
  max_epochs: 4
