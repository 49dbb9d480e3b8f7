"""One reader a format. Each returns `Rows`, or `Bags` where a file is a bag."""
