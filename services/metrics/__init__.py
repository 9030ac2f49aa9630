"""The metrics service: it ingests and stores samples, and feeds alarms and autoscalers."""
