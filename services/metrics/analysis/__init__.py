"""Takes measurements for AnalysisRuns. The rollout controller evaluates them."""
