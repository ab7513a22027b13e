"""Looking at data: a summary, pictures, statistics and an audit."""
