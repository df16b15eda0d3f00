"""What the names that controllers generate say of their owners."""

from parsers.patterns import regex

# Controllers build names from this alphabet, which has no vowels.
RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # The alphabet of generated names.
_REPLICA_SET = regex(rf"(.+)-{RANDOM}{{6,10}}")
_SCHEDULED_JOB = regex(r"(.+)-(?:[23]\d{7}|1\d{9})")  # Minutes since 1970, or through 1.20 seconds.
_GENERATED = regex(rf"(.+)-{RANDOM}{{5}}")
_TEMPLATE_HASH = regex(rf"(.+)-{RANDOM}{{8,10}}")


def top_owner(owner: str) -> str:
    """Return the Deployment of a ReplicaSet or the CronJob of a Job, where its name shows one.

    >>> top_owner("ReplicaSet/web-5d4f8b7c9"), top_owner("Job/backup-29012345"), top_owner("Job/migrate")
    ('Deployment/web', 'CronJob/backup', 'Job/migrate')
    """
    kind, _, name = owner.partition("/")
    if kind == "ReplicaSet" and (found := _REPLICA_SET.fullmatch(name)):
        return f"Deployment/{found[1]}"
    if kind == "Job" and (found := _SCHEDULED_JOB.fullmatch(name)):
        return f"CronJob/{found[1]}"
    return owner


def owner_by_name(pod: str) -> str | None:
    """Return the workload that a generated name shows. Those of other controllers do not show their kind.

    >>> owner_by_name("web-5d4f8b7c9-k2mzt"), owner_by_name("backup-29012345-k2mzt"), owner_by_name("agent-k2mzt")
    ('Deployment/web', 'CronJob/backup', None)
    """
    if not (generated := _GENERATED.fullmatch(pod)):
        return None
    if found := _SCHEDULED_JOB.fullmatch(generated[1]):
        return f"CronJob/{found[1]}"
    found = _TEMPLATE_HASH.fullmatch(generated[1])
    return f"Deployment/{found[1]}" if found else None
