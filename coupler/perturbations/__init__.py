"""The built-in perturbations `add`, `scale`, `replace` and `restore`. They are loaded through entry points."""
