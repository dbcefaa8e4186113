"""`seamline verify`: the skill of a hindcast set by lead. See docs/verification.md."""
