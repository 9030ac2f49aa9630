def assert_log_replays(tidelog):
    """Decide a real Tidelog's whole log again, and compare. It need not be running."""
    tidelog.run("verify")
