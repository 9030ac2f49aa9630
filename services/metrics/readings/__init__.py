"""The readings that alarms and autoscalers are sent."""
