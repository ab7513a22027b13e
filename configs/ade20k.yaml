# A small network on ADE20K's 150 classes, with mmsegmentation's pipeline. val_miou is measured on the original masks.
# For SegFormer, add --model.architecture nvidia/mit-b0 --model.pretrained true --model.learning_rate 0.00006.
model:
  class_path: lightning_data.models.Segmenter
  init_args:
    architecture: lraspp_mobilenet_v3_large
    learning_rate: 0.001
data:
  class_path: lightning_data.ADE20KDataModule
  init_args:
    data_dir: ADEChallengeData2016
    returns: [image, mask, original_mask, placement]
    batch_size: 16
    eval_batch_size: 1  # so that no image is padded
trainer:
  max_epochs: 127  # about the usual 160,000 steps
