from tidelog.services.registry.kinds.table import RULES_BY_KIND
from tidelog.services.registry.kinds.workload import WorkloadRules
from tidelog.shared.model.kinds import KINDS


def test_every_kind_has_a_line_in_the_registrys_table():
    assert RULES_BY_KIND.keys() == KINDS.keys(), "see services/registry/kinds/table.py"


def test_exactly_the_workloads_have_the_rules_for_sizes():
    with_rules = {name for name, rules in RULES_BY_KIND.items() if isinstance(rules, WorkloadRules)}
    assert with_rules == {kind.name for kind in KINDS.values() if kind.is_workload}
