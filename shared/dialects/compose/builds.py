"""A service's `build`, as what `docker build` has to be told."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from posixpath import join

from tidelog.shared.dialects.compose.loading import Project
from tidelog.shared.dialects.compose.nodes import check_fields, each_entry, each_item
from tidelog.shared.dialects.compose.short_syntax import variable_text
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import any_text, boolean, optional, read, refusal, text

_SWITCHES = {"no_cache": "--no-cache", "pull": "--pull"}
_OPTIONS = {"target": "--target", "network": "--network", "cache_from": "--cache-from"}
_PAIRS = {"args": "--build-arg", "labels": "--label"}
_OTHERS = ("context", "dockerfile", "dockerfile_inline", "secrets", "ssh", "additional_contexts")
_IGNORED = """
    cache_to entitlements extra_hosts isolation no_cache_filter platforms privileged provenance
    sbom shm_size tags ulimits
"""


@dataclass(frozen=True)
class Build:
    """An image that has to be built before its workload can run."""

    image: str
    context: str
    """An absolute path, or a URL."""
    options: tuple[str, ...] = field(repr=False)
    """For `docker build`, each as one word."""
    dockerfile_inline: str
    secrets: Mapping[str, str] = field(repr=False)
    """The environment variables that `--secret` options name."""
    at: Place = field(repr=False)


def read_build(service: Place, image: str, project: Project) -> Build:
    at = service["build"]
    check_fields(at, (*_SWITCHES, *_OPTIONS, *_PAIRS, *_OTHERS, *_IGNORED.split()))
    for key in _IGNORED.split():
        if at[key].given:
            at[key].warn("is ignored: Docker's default is used")
    context = _context(at["context"], project) if at["context"].text else project.folder
    secrets: dict[str, str] = {}
    options = [*_options(at, project), *_secret_options(at["secrets"], secrets, project)]
    if platform := optional(service["platform"], text):
        options.append(f"--platform={platform}")
    if inline := optional(at["dockerfile_inline"], any_text):
        options.append("--file=-")
    elif dockerfile := optional(at["dockerfile"], text):
        options.append(f"--file={join(context, dockerfile) if context[0] == '/' else dockerfile}")
    return Build(image, context, tuple(options), inline or "", secrets, at)


def _context(at: Place, project: Project) -> str:
    is_url = "://" in read(at, text) or at.text.startswith("git@")
    return at.text if is_url else project.client.path(at)


def _options(at: Place, project: Project) -> Iterator[str]:
    yield from (flag for key, flag in _SWITCHES.items() if optional(at[key], boolean))
    for key, flag in _OPTIONS.items():
        items = each_item(at[key]) if isinstance(at[key].node.value, list) else [at[key]]
        yield from (f"{flag}={word}" for item in items if (word := optional(item, text)))
    for key, flag in _PAIRS.items():
        for name, value in each_entry(at[key]).items():
            if value.given:
                yield f"{flag}={name}={read(value, variable_text)}"
            elif name in project.variables:
                project.budget.spend(len(project.variables[name]), value)
                yield f"{flag}={name}={project.variables[name]}"
    for name, value in each_entry(at["ssh"]).items():
        yield f"--ssh={name}={project.client.path(value)}" if value.text else f"--ssh={name}"
    for name, value in each_entry(at["additional_contexts"]).items():
        if value.text.startswith("service:"):
            value.error("is not supported. Use a stage of one Dockerfile instead")
        yield f"--build-context={name}={_context(value, project)}"


def _secret_options(at: Place, variables: dict[str, str], project: Project) -> Iterator[str]:
    for item in each_item(at):
        source = item["source"] if isinstance(item.node.value, dict) else item
        secret = project.root["secrets"][read(source, text)]
        flag = f"--secret=id={item['target'].text or source.text}"
        if secret["file"].given:
            yield f"{flag},src={project.client.path(secret['file'])}"
        elif (name := secret["environment"].text) in project.variables:
            variables[name] = project.variables[name]
            yield f"{flag},env={name}"
        else:
            remedy = "Give it a `file`, or an `environment` that is set, in the top-level secrets"
            raise refusal(source, f"{quote(source.text)} has no value. {remedy}")
