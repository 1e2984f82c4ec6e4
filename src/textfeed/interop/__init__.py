"""Classes that extend those of other libraries. Each module imports its library."""
