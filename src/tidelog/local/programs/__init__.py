"""The programs that Tidelog runs: nats-server and HAProxy."""
