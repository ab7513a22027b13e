# IMDB through a Hugging Face tokenizer, which needs pip install ".[transformers]".
# A batch is (tokens, attention_mask, label), padded to its longest row.
model:
  class_path: lightning_data.models.TextClassifier
data:
  class_path: lightning_data.IMDBDataModule
  init_args:
    data_dir: data
    tokenizer: distilbert/distilbert-base-uncased
    sequence_length: 512
    batch_size: 32
trainer:
  max_epochs: 3
