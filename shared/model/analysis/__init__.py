"""AnalysisTemplates and AnalysisRuns."""
