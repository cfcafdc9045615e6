"""From files on disk to a store. Nothing here needs torch."""
