"""Events that the rollout controller writes about an analysis run."""

from msgspec.structs import replace

from tidelog.shared.model.analysis.measurements import Measurement, Verdict, Waiting
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisRunSpec
from tidelog.shared.model.base import Labels, Ref, Stamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import TemplateSpec
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import World


class RunEvent(Event[AnalysisRun], kw_only=True):
    """An event that belongs in the history of the run's Rollout, too."""

    owner: Ref | None = None

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.owner,) if self.owner else ()


class AnalysisStarted(RunEvent):
    spec: AnalysisRunSpec
    labels: Labels = {}
    annotations: Labels = {}
    error: str = ""
    """Why it cannot run. It is then in Error from the start."""

    def words(self) -> str:
        if self.error:
            return f"Cannot analyse version {self.spec.latest} of {self.owner}: {self.error}."
        names = ", ".join(check.name for check in self.spec.checks)
        return f"Started analysing version {self.spec.latest} of {self.owner}, using {names}."

    def fold(self, world: World, at: Stamp) -> None:
        if world.is_taken(self.resource):
            return
        run = AnalysisRun.create(
            self.resource,
            self.spec,
            at,
            labels=self.labels,
            annotations=self.annotations,
            owner=self.owner,
        )
        if self.error:
            run = replace(run, phase="Error", ended=at.time, conclusion=self.error)
        world.put(run)

    @property
    def is_warning(self) -> bool:
        return bool(self.error)


class Measured(Event[AnalysisRun]):
    metric: str
    measurement: Measurement

    def words(self) -> str:
        return f"Measured {self.metric} as {self.measurement.verdict}: {self.measurement.message}."

    def change(self, run: AnalysisRun, at: Stamp) -> AnalysisRun:
        check = next(check for check in run.spec.checks if check.name == self.metric)
        progress = run.progress[self.metric].after(self.measurement, check, at.id)
        return replace(
            run,
            progress=run.progress | {self.metric: progress},
            jobs={name: pod for name, pod in run.jobs.items() if name != self.metric},
            because=at.id,
        )

    @property
    def is_warning(self) -> bool:
        return self.measurement.verdict != "Successful"


class AnalysisWaits(Event[AnalysisRun]):
    metric: str
    waiting: Waiting

    def words(self) -> str:
        return f"No result for {self.metric} yet: {self.waiting.message}."

    def change(self, run: AnalysisRun, at: Stamp) -> AnalysisRun:
        progress = replace(run.progress[self.metric], waiting=self.waiting)
        return replace(run, progress=run.progress | {self.metric: progress}, because=at.id)


class JobStarted(Event[Pod]):
    """The pod takes its template from the run, and the event does not copy it."""

    run: Ref
    metric: str

    def words(self) -> str:
        return f"Created for {self.run}, to measure {self.metric}."

    def fold(self, world: World, at: Stamp) -> None:
        if not (run := world.get(AnalysisRun, self.run.uid)):
            return
        world.put(replace(run, jobs=run.jobs | {self.metric: self.resource}))
        job = next(check.provider.job for check in run.spec.checks if check.name == self.metric)
        if job and not world.is_taken(self.resource):
            template = job.spec.template
            pod = Pod.create(
                self.resource,
                TemplateSpec(template),
                at,
                labels=template.metadata.labels,
                annotations=template.metadata.annotations,
                owner=self.run,
            )
            world.put(pod)

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.run,)


class AnalysisEnded(RunEvent):
    verdict: Verdict
    summary: str
    stopped: bool = False
    """Whether it was stopped because its Rollout no longer needed it."""

    def words(self) -> str:
        return f"{'Stopped' if self.stopped else 'Ended'} as {self.verdict}: {self.summary}."

    def change(self, run: AnalysisRun, at: Stamp) -> AnalysisRun:
        if run.phase != "Running":
            return run
        return replace(
            run, phase=self.verdict, ended=at.time, conclusion=self.summary, because=at.id
        )

    @property
    def is_warning(self) -> bool:
        return self.verdict != "Successful" and not self.stopped


Events = AnalysisStarted | Measured | AnalysisWaits | JobStarted | AnalysisEnded
