"""Object detection: its task, its batches, and the way from predictions back to a score."""
