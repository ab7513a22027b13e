"""What a DataModule needs from Lightning's Trainer, and does to it."""
