"""Where rows come from. A source knows nothing of Lightning or of transforms."""
