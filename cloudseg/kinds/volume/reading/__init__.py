"""Finding volumes in a download, and reading them with their labels."""
