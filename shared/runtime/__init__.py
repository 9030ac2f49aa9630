"""What every service shares: log following, leader election, the work queue and health checks."""
