"""Whether the settings and the servers are fit for `run`. Nothing on a server is changed."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.settings import Settings
from kilowatch.stream.check_kafka import check_alerts, check_notices, check_output
from kilowatch.stream.connect import open_store
from kilowatch.stream.finding import Finding

NEARLY_FULL = 0.8
AND_KEEP = "and put the same in the server's configuration"

Check = Callable[[Settings], Iterator[Finding]]


def check_settings(settings: Settings) -> Iterator[Finding]:
    programids = ", ".join(map(str, sorted(settings.alerts.programids)))
    yield Finding("ok", f"valid; programid {programids} goes to {settings.output.topic('*')}")
    if settings.gw.admit_mock:
        yield Finding(
            "warning",
            "mock events are matched and published like real ones",
            "unless this is a rehearsal, set gw.admit_mock = false",
        )
    if path := settings.hosts.catalogue:
        galaxies = len(HostCatalogue.load(settings.hosts))
        yield Finding("ok", f"the host catalogue {path} has {galaxies:,} usable rows")


def check_store(settings: Settings) -> Iterator[Finding]:
    try:
        with open_store(settings) as store:
            nodes = store.database.info()
    except UnavailableError as error:
        cure = "check that Redis runs, the address and password in store.url, and store.cluster"
        yield Finding("problem", str(error), cure)
        return
    if store.embedded:
        yield Finding("ok", f"embedded, in {settings.store.folder}; more workers need a store.url")
    else:
        count = f", {len(nodes)} primaries" if settings.store.cluster else ""
        yield Finding("ok", f"connected to Redis {nodes[0]['redis_version']}{count}")
    if nodes[0].get("cluster_enabled") and not settings.store.cluster:
        yield Finding("problem", "this is a node of a cluster", "set store.cluster = true")
    for node in nodes:
        for finding in _check_node(node, embedded=bool(store.embedded)):
            where = f"the node on port {node['tcp_port']}: " if len(nodes) > 1 else ""
            yield finding._replace(text=where + finding.text)


def _check_node(node: Mapping[str, Any], *, embedded: bool) -> Iterator[Finding]:
    """From INFO, since hosted servers often forbid CONFIG GET."""
    if node["role"] != "master":
        yield Finding("problem", "this is a read-only replica", "point store.url at the primary")

    if (policy := node["maxmemory_policy"]) != "noeviction":
        yield Finding(
            "problem",
            f"eviction is {policy}: a full server would silently drop light curves",
            f"CONFIG SET maxmemory-policy noeviction, {AND_KEEP}",
        )
    if not node["aof_enabled"]:
        yield Finding(
            "problem",
            "the append-only file is off: a crash would lose curves whose alerts are committed",
            f"CONFIG SET appendonly yes, {AND_KEEP}",
        )
    elif node["aof_last_write_status"] != "ok":
        yield Finding("problem", "the append-only file cannot be written", "free some disk space")
    elif policy == "noeviction":
        yield Finding("ok", "no eviction, and an append-only file")

    used_mb, limit_mb = node["used_memory"] / 2**20, node["maxmemory"] / 2**20
    usage = f"{used_mb:,.0f} of {limit_mb:,.0f} MB in use"
    if not limit_mb:
        yield Finding(
            "warning",
            "no memory limit: the server would be killed when full, with no alarm before",
            f"CONFIG SET maxmemory to about two thirds of its memory, {AND_KEEP}",
        )
    elif used_mb > NEARLY_FULL * limit_mb:
        limit = "store.embedded_max_memory_mb" if embedded else "Redis's maxmemory"
        cure = f"raise {limit}, or shorten store.keep_vetoed_days"
        yield Finding("problem" if used_mb >= limit_mb else "warning", usage, cure)
    else:
        yield Finding("ok", usage)


CHECKS: dict[str, Check] = {
    "settings": check_settings,
    "alerts": check_alerts,
    "notices": check_notices,
    "output": check_output,
    "store": check_store,
}


def check_all(settings: Settings) -> Iterator[tuple[str, list[Finding]]]:
    """The parts are tried at once, so servers that do not answer cost one time-out in all."""

    def findings_of(check: Check) -> list[Finding]:
        findings = []
        try:
            for finding in check(settings):
                findings.append(finding)
        except KilowatchError as error:
            findings.append(Finding("problem", str(error)))
        return findings

    with ThreadPoolExecutor(len(CHECKS)) as pool:
        yield from zip(CHECKS, pool.map(findings_of, CHECKS.values()), strict=True)
