"""Batches whose rows come from the tasks of several members."""
