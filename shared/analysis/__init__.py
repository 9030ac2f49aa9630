"""The expression languages of an AnalysisTemplate: conditions, JSONPath, arguments and times.

They are shared because the manifest reader validates them and the services evaluate them.
"""
