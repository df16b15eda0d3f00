"""The query that gets a node's logs from its provider's store, for when the node cannot give them."""

import re
from datetime import datetime
from shlex import join

from forensics.collect.targets import NAME

# By the scheme of a node's providerID, or else by its name.
_GOOGLE, _AMAZON, _AZURE = r"gce://|gk[e3]-", r"aws://|ip-\d+-|i-[0-9a-f]{8}", r"azure://|aks-"


def log_query(node: str, provider_id: str | None, start: datetime, end: datetime) -> str | None:
    """Return a command whose output `analyze` reads. The cluster's name or workspace is left in capitals."""
    if not NAME.fullmatch(node):
        return None
    since, until, sign = f"{start:%Y-%m-%dT%H:%M:%SZ}", f"{end:%Y-%m-%dT%H:%M:%SZ}", provider_id or node
    if re.match(_GOOGLE, sign):
        project = re.match(r"gce://([\w.:-]+)/", sign)
        where = (
            f'(resource.labels.node_name="{node}" OR labels."compute.googleapis.com/resource_name"="{node}")'
            f' AND resource.type!="k8s_container" AND timestamp>="{since}" AND timestamp<="{until}"'
        )
        scope = [f"--project={project[1]}"] if project else []
        return f"{join(['gcloud', 'logging', 'read', where, *scope, '--format=json'])} > node.json"
    if re.match(_AMAZON, sign):
        groups = [f"/aws/containerinsights/CLUSTER/{name}" for name in ("dataplane", "host")]
        # Container Insights begins each stream's name with the node's.
        query = f'fields @timestamp, @message | filter @logStream like "{node}" | sort @timestamp asc | limit 10000'
        times = ["--start-time", str(int(start.timestamp())), "--end-time", str(int(end.timestamp()))]
        ask = join(["aws", "logs", "start-query", "--log-group-names", *groups, *times, "--query-string", query])
        return f"id=$({ask} --output text) && sleep 30 && aws logs get-query-results --query-id $id > node.json"
    if re.match(_AZURE, sign):
        query = (
            f'Syslog | where Computer =~ "{node}" and TimeGenerated between (datetime({since}) .. datetime({until}))'
            ' | where ProcessName in ("kubelet", "containerd") or Facility == "kern" | order by TimeGenerated asc'
        )
        ask = join(["az", "monitor", "log-analytics", "query", "--workspace", "WORKSPACE", "--analytics-query", query])
        return f"{ask} > node.json"
    selector = f'{{job=~".*journal.*", instance="{node}"}}'
    flags = [f"--from={since}", f"--to={until}", "--limit=0", "--forward", "--timezone=UTC", "--output=jsonl"]
    return f"{join(['logcli', 'query', selector, *flags])} > node.jsonl"
