"""The `tensorad` command."""
