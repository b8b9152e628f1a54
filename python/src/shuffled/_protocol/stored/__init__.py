"""Stored exchanges, whose records wait on a daemon's disk. See docs/protocol-stored.md."""
