"""What `deploy` and `rollback` do on the client: build a Compose app, and follow a release."""
