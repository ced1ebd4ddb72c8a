"""A small internet in network namespaces, and what stands between a daemon and its peers."""
