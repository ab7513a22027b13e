# A small U-Net on a folder of images and masks: add --data.data_dir FOLDER.
# For a stronger network, add --model.architecture deeplabv3_resnet50 --model.pretrained true --model.learning_rate 0.0003.
model: lightning_data.models.Segmenter
data:
  class_path: lightning_data.SegmentationDataModule
  init_args:
    data_dir: roads
    image_size: 256
    returns: [image, mask, original_mask, placement]  # val_miou is measured on the masks at their own size
    batch_size: 8
trainer:
  max_epochs: 50
  log_every_n_steps: 10
