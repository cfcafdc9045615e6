"""File formats: bytes to rows and arrays."""
