"""Saved fits. See docs/saving.md."""
