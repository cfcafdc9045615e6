"""From `KEY=VALUE` overrides to typed configurations. This is the only code that imports Hydra."""
