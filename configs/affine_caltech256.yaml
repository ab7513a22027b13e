# Caltech-256 at 64 x 64, split 90 to 10; a stratified tenth of each part, with affine augmentation.
# A batch is (the rows' numbers within the subset, flat images in -1..1).
model:
  class_path: lightning_data.models.Autoencoder
data:
  class_path: lightning_data.Caltech256DataModule
  init_args:
    data_dir: data
    recipe: {name: affine, scale: standard, image_size: 64}
    returns: [index, image]
    batch_size: 32
    drop_last: true
    val_split: 0.1  # it has no test set of its own
    train_subset: 0.1
    eval_subset: 0.1
    subset_method: stratified
trainer:
  max_epochs: 20
