"""Process-level utilities: Ray start-up, private Ray calls, user scripts and the allocator."""
