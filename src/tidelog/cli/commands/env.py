import json
import shlex

import click

from tidelog.cli import options
from tidelog.local.home.folder import Home
from tidelog.shared import access_keys
from tidelog.shared.model.common import arns


@click.command(cls=options.Verb)
@click.option("--aws", is_flag=True, help="Also point the aws CLI and AWS's SDKs at Tidelog.")
@click.option("-n", "--namespace", help="With --aws, the namespace that they work in.")
@options.output("json")
def env(*, aws: bool, namespace: str | None, output: str | None) -> None:
    """Print Tidelog's addresses and credentials as shell exports.

    Give applications TIDELOG_METRICS_URL, which can only publish metrics.

    \b
    Examples:
      eval "$(tidelog env)"
      eval "$(tidelog env --aws)"
    """
    variables = Home.open().as_first_host().environment()
    if aws:
        variables |= _for_aws(variables, namespace or options.default_namespace() or "default")
    elif namespace:
        raise click.UsageError("--namespace goes with --aws.")
    exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    click.echo(json.dumps(variables, indent=2) if output else "\n".join(exports))


def _for_aws(variables: dict[str, str], namespace: str) -> dict[str, str]:
    key_id = access_keys.key_id_for(namespace)
    if not access_keys.namespace_of(key_id):
        raise click.UsageError("a namespace is at most 63 lower-case letters, digits or '-'.")
    return {
        "AWS_ENDPOINT_URL": variables["TIDELOG_API_URL"],
        "AWS_ACCESS_KEY_ID": key_id,
        "AWS_SECRET_ACCESS_KEY": variables["TIDELOG_TOKEN"],
        "AWS_DEFAULT_REGION": arns.REGION,
    }
