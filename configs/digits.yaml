# A small CNN on scikit-learn's digits, which need no download. It is what runs when no config is named.
model:
  class_path: lightning_data.models.Classifier
data:
  class_path: lightning_data.DigitsDataModule
trainer:
  max_epochs: 15
  log_every_n_steps: 10
