"""Tables, diffs and files that several verbs write."""
