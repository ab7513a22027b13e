"""From the bytes of an image file to pixels, and the cache that keeps them."""
