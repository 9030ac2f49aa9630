from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.changes import upload
from tidelog.cli.client import Client
from tidelog.cli.deploying import options as release_options
from tidelog.cli.deploying.progress import follow
from tidelog.cli.terminal import Failure, note
from tidelog.local.home.access import api_access, local_home

_ANSWER_SECONDS = 30
"""The hosts may have to ask an image's registry first."""


@click.command(cls=options.Verb)
@options.files(required=False)
@click.option(
    "--stack",
    metavar="NAME",
    help="The app's name.  [default: a Compose project's, or that of the first -f]",
)
@options.parameters
@click.option("--dry-run", is_flag=True, help="Build, and show what would change.")
@release_options.timeout
@release_options.namespace
@options.output("json")
def deploy(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    dry_run: bool,
    timeout: float | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Build and release an app from a Compose file or manifests.

    With no -f, it reads this folder's Compose file and .env. It waits until the release is live. If
    any part fails, every workload goes back to the last good release, and it exits with 1. The
    release goes on if this command is interrupted.

    \b
    Examples:
      tidelog deploy
      tidelog deploy -f manifests/ --stack shop
    """
    from tidelog.cli.compose_files import read_paths, require_valid, with_compose_files
    from tidelog.cli.deploying.compose_app import Destination, prepared
    from tidelog.shared.dialects.reader import ManifestFile

    if not paths and with_compose_files(["."]) == ["."]:
        raise Failure("this folder has no compose.yaml. Name a Compose file or manifests with -f.")
    files, app = read_paths(paths or ["."], parameters, stack, namespace)
    ready: AbstractContextManager[list[ManifestFile]] = nullcontext(files)
    if app:
        require_valid(app)  # One with errors may have no name.
    client = Client(timeout=_ANSWER_SECONDS)
    if app:
        stack, namespace = app.name, namespace or app.name
        # Either read also finds a wrong address or token before the build.
        if home := local_home(api_access()):
            hosts = client.get("resources", {"resource": "hosts"})["items"]
            destination = Destination(home.profile.host, has_other_hosts=len(hosts) > 1)
        else:
            client.get("releases", {"namespace": namespace})
            destination = Destination(None, has_other_hosts=True)
        ready = prepared(app, destination, dry_run=dry_run)
    stack = stack or _default_stack(paths[0])
    query = {"stack": stack, "namespace": namespace, "dryRun": dry_run, "timeout": timeout}
    with ready as files:
        body = upload(((file.name, file.data) for file in files), parameters)
        try:
            answer = client.command("deploy", query, body)
        except KeyboardInterrupt:
            note("If the release has started, it goes on. See `tidelog get releases -A`.")
            raise
    follow(client, stack, answer, output, dry_run=dry_run)


def _default_stack(path: str) -> str:
    from tidelog.shared.dialects.compose.translation import resource_name

    if path == "-" or not (name := resource_name(Path(path).resolve().stem)):
        raise click.UsageError("Give the app a name, with --stack.")
    return name
