"""Hugging Face data sets as sources. These modules import ``datasets``, so they are imported only when needed."""
