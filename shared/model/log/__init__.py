"""The log's records: commits, their inputs and answers, and their encoding."""
