"""The DataLoader: batches are assembled in workers and finished on the device."""
