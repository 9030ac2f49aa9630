"""What this service measures itself. It publishes the samples as anyone else would."""
