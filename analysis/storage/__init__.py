"""Saved fits. See docs/reference/saving.md."""
