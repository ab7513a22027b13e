# CIFAR-10 as in "How Good is the Bayes Posterior in Deep Neural Networks Really?". A small CNN stands in.
model:
  class_path: lightning_data.models.Classifier
  init_args:
    width: 64
data:
  class_path: lightning_data.CIFAR10DataModule
  init_args:
    data_dir: data
    recipe: {name: cold_posterior, augment: true}
    batch_size: 128
    val_split: test
    train_subset: null  # a count keeps the first so many rows
    subset_method: first
trainer:
  max_epochs: 30
