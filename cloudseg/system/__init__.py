"""Plumbing that every layer uses: errors, atomic files, hashes, threads, the console and plug-ins."""
