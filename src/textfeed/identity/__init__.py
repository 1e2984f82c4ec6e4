"""What makes two inputs the same: digests of values, files and users' functions."""
