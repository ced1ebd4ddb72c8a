"""Work that keeps a daemon busy."""
