"""The chapter of the story in which a problem starts and ends."""

from tests.support import documents as d
from tidelog.shared.config import ALARMS
from tidelog.shared.model.log.inputs import Execute
from tidelog.shared.model.log.problem_report import ProblemReport
from tidelog.shared.model.problems.problem import Symptom


def problems(scene):
    scene.apply(d.service("shop"), d.notification(reasons=("RequestsFailing",)))
    shop, submit = scene.get("svc/shop").ref, scene.runtimes[ALARMS].submit
    failing = Symptom("RequestsFailing", "9 of 10 requests failed.", "tidelog status", "router")
    scene.run(submit(ProblemReport(shop, {"RequestsFailing": 30}, observed=(failing,))))
    scene.run(submit(ProblemReport(shop, absent={"RequestsFailing": 30})))
    scene.do(Execute, scene.get("notification/team").ref)
    scene.delete("svc/shop")
