"""ClusterAnalysisTemplate: an AnalysisTemplate that is in no namespace."""

from tidelog.shared.manifests.kinds.analysis_template import AnalysisTemplate


class ClusterAnalysisTemplate(AnalysisTemplate):
    pass
