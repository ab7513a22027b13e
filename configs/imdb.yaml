# IMDB as Keras serves it, and as in "How Good is the Bayes Posterior in Deep Neural Networks Really?".
# A small convolutional model stands in.
model:
  class_path: lightning_data.models.TextClassifier
data:
  class_path: lightning_data.IMDBDataModule
  init_args:
    data_dir: data
    num_words: 20000
    sequence_length: 100
    word_index: null  # the path of imdb_word_index.json gives Keras's own ids
    batch_size: 32
    train_subset: null  # a count keeps the first so many rows
trainer:
  max_epochs: 3
