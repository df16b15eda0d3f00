"""The commands that reach a cluster or a node."""

import sys
from typing import Any

import click

from forensics.cli import metrics, options

_context = click.option(
    "--context", "contexts", metavar="GLOB", multiple=True, help="The kubeconfig context to use; repeatable."
)
_cluster = click.option("--cluster", metavar="NAME", help="Its `cluster` label, where that is not the context's name.")
_loki = metrics.server_options("loki", "Ask this Loki for what the cluster no longer has.")
_no_log_store = click.option("--no-log-store", is_flag=True, help="Ask no Loki, Cloud Logging or CloudWatch.")
_all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Look in the whole cluster.")
_kubeconfig = click.option("--kubeconfig", type=click.Path(dir_okay=False), help="The kubeconfig file to use.")
_no_history = click.option("--no-history", is_flag=True, help="Do not look for a Prometheus in the cluster.")


def _complete_target(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from forensics.collect.kubectl import Kubectl
    from forensics.collect.nearest import completions

    given = context.params
    namespace = next(iter(given.get("namespaces") or ()), None)
    return completions(
        Kubectl(next(iter(given.get("contexts") or ()), None), given.get("kubeconfig")), namespace, typed
    )


@click.command()
@click.argument("words", metavar="[TARGET]...", nargs=-1, shell_complete=_complete_target)
@_all_namespaces
@_context
@_kubeconfig
@_cluster
@options.output
@options.filters
@metrics.options
@_no_history
@_loki
@_no_log_store
@click.option("--save", type=click.Path(dir_okay=False), help="Keep the evidence as a .tar.gz, with real names.")
@click.option(
    "--records",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    envvar="KUBE_INQUEST_RECORDS",
    show_envvar=True,
    help="Also read what `record` saved.",
)
@click.option(
    "--logs", is_flag=True, help="Look for a heap error in the last log of a container that keeps restarting."
)
@options.baseline
@click.option("--update-baseline", is_flag=True, help="Then write the whole report to the baseline's file.")
@click.option("--debug-pod", is_flag=True, help="Create a short-lived pod to read a kernel log or measure a full disk.")
@click.option("--debug-image", metavar="IMAGE", default="busybox:1.37", show_default=True, help="That pod's image.")
@click.option("--debug-namespace", metavar="NAME", help="That pod's namespace. Default: the target's.")
@click.option("--exit-code", is_flag=True, help="Exit 1 when there are findings.")
def why(words: tuple[str, ...], **given: Any) -> None:
    """Fetch what a pod, workload or node needs from the live cluster, and explain it.

    TARGET is spelt as for kubectl, or is - for an Alertmanager payload on stdin. Without one, the namespace is
    examined. --since and --node also choose which logs are read.

    \b
    Examples:
      kube-inquest why deploy/checkout -n shop
      kube-inquest why node/worker-1 --since 3d --save evidence.tar.gz
      kube-inquest why - -o brief < alert.json
    """
    from forensics.cli import asking

    report = asking.why(words, given)
    sys.exit(int(given["exit_code"] and bool(report.findings)))


@click.command()
@click.option("--output-file", type=click.Path(dir_okay=False), help="The .tar.gz to write.")
@_context
@_kubeconfig
@_cluster
@click.option("--node", "nodes", multiple=True, help="Ask only this node for its logs and settings.")
@click.option("--since", metavar="AGE|TIME", default="24h", show_default=True, help="How far back logs and history go.")
@metrics.options
@_no_history
@_loki
@_no_log_store
@click.option("--local", is_flag=True, help="Read this machine's journal, dmesg and settings instead.")
@click.option("--dry-run", is_flag=True, help="Print the commands, and run none.")
def collect(output_file: str | None, dry_run: bool, **given: Any) -> None:
    """Gather evidence through your own kubectl, or on a node. It keeps real names.

    \b
    Examples:
      kube-inquest collect --output-file evidence.tar.gz --node worker-1
      sudo kube-inquest collect --local --output-file evidence.tar.gz
    """
    from forensics.cli import collecting

    if given["local"] and any(given[name] for name in ("contexts", "kubeconfig", "nodes", "prometheus", "loki")):
        raise click.UsageError("--local takes no --context, --kubeconfig, --node, --prometheus or --loki.")
    if dry_run:
        click.echo("\n".join(collecting.commands(given)))
    elif output_file:
        collecting.collect(output_file, given)
    else:
        raise click.UsageError("Missing option '--output-file'.")


@click.command()
@click.option("--output-dir", required=True, type=click.Path(file_okay=False), help="The folder for the records.")
@click.option("-n", "--namespace", metavar="NAME", help="Watch this namespace. Default: the context's.")
@_all_namespaces
@click.option("--context", help="The kubeconfig context to use.")
@_kubeconfig
@click.option("--keep", metavar="AGE", default="14d", show_default=True, help="Delete its records after this long.")
@click.option(
    "--notify",
    metavar="URL",
    envvar="KUBE_INQUEST_NOTIFY",
    show_envvar=True,
    help="Post each new problem to this Slack or Mattermost webhook.",
)
def record(**given: Any) -> None:
    """Watch the cluster until stopped, and save the evidence of each incident as it happens.

    \b
    Examples:
      kube-inquest record -A --output-dir records
      kube-inquest why deploy/checkout -n shop --records records
    """
    from forensics.cli import recording

    recording.record(given)


COMMANDS = (why, collect, record)
