# The data of "Variational Diffusion Models": van den Oord's downsampled ImageNet, without augmentation.
# A training batch has uint8 images of substeps x rows on the device x 3 x 32 x 32. A small autoencoder stands in.
model:
  class_path: lightning_data.models.Autoencoder
data:
  class_path: lightning_data.DownsampledImageNetDataModule
  init_args:
    data_dir: data
    resolution: 32
    version: null  # whichever data_dir holds; the paper's is oord, and likelihoods on chrabaszcz do not compare
    recipe: {name: vdm, augment: false}
    returns: {images: image, conditioning: augmented}
    global_batch_size: 128
    substeps: 10
trainer:
  max_epochs: -1  # the stream is endless
  max_steps: 10000  # of the optimiser, which takes one for each substep
  log_every_n_steps: 10
