"""The recipes, a file for each. Each proposes a few candidates for a fingerprint and a budget."""
