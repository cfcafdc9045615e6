"""The typed configuration, the presets' files, and the hash that names a run."""
