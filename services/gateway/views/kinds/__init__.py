"""The view of each kind: its status, its row, its `describe` page and its why-not findings."""
