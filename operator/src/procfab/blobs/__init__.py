"""The bytes of files, on a volume or in a bucket. Every call blocks, so the operator makes them in threads."""
