"""WebDataset shards: tar files in which neighbouring members with one name make a sample."""
