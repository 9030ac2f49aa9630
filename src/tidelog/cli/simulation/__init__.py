"""The options and reports of `simulate` and `what-if`."""
