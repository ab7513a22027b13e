"""A task turns sources and their targets into batches. It knows no format and no DataModule."""
