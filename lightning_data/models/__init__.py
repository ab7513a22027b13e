"""Small reference models, so that every config trains."""
