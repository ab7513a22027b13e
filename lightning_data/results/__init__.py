"""What a trained model gives its user: a file of predictions, and a report of its mistakes."""
