"""The chart's queries against a real Prometheus, and its alerts under promtool."""

import json
import math
import subprocess
from urllib.parse import urlencode

import pytest
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import start_http_server

from clingate import Gate, Noul
from clingate.testing import FakeGate, act

MONITORING = {part: {"enabled": True} for part in ("podMonitor", "dashboard", "alerts")}
JOB = "clinic/ward-clingate"


@pytest.fixture
def auditor(tmp_path):
    """A wrapper that audits and records, which the example agent does not, and its metrics port."""
    meters = MeterProvider([PrometheusMetricReader()])
    server, _ = start_http_server(0, "127.0.0.1")
    with server, FakeGate(act()) as fake, Gate(fake.address, meter_provider=meters) as gate:
        route = gate.wrap(str, ask=Noul("Well?"), audit=1, record=tmp_path / "calls.jsonl")
        yield route, server.server_port
        server.shutdown()
    meters.shutdown()


def test_every_query_finds_data_in_a_real_prometheus(
    tool, render, pod, get, until, free_port, stack, tmp_path, auditor
):
    def rendered(**values):
        values |= {"bindAddress": "127.0.0.1", "port": free_port(), "metricsPort": free_port()}
        monitoring = MONITORING | {"alerts": {"enabled": True, "minAnswers": 1, "minAudits": 1}}
        values["monitoring"] = monitoring
        return render("example-agent", metricsPort=free_port(), clingate=values)

    prometheus, resources = tool("prometheus"), rendered()
    # The second pod's volume holds no bundle.
    pods = [
        pod(resources["Deployment"]),
        pod(rendered(model={"volume": {"emptyDir": {}}})["Deployment"]),
    ]
    ports = [each["port"] for each in resources["PodMonitor"]["spec"]["podMetricsEndpoints"]]
    targets = [
        {
            "targets": [f"127.0.0.1:{port['containerPort']}"],
            "labels": {"namespace": "clinic", "container": name},
        }
        for each in pods
        for name in ("clingate", "agent")
        for port in each.container(name)["ports"]
        if port["name"] in ports
    ]
    route, audit_port = auditor
    targets.append({"targets": [f"127.0.0.1:{audit_port}"], "labels": {"namespace": "clinic"}})
    rules = resources["PrometheusRule"]["spec"]
    # The test cannot wait for a baseline that starts 15 minutes ago.
    (tmp_path / "rules.yml").write_text(json.dumps(rules).replace("offset 15m", "offset 1s"))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": JOB, "static_configs": targets}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    web = f"127.0.0.1:{free_port()}"
    flags = [
        f"--web.listen-address={web}",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=db",
    ]
    server = subprocess.Popen([prometheus, *flags], cwd=tmp_path, stderr=subprocess.DEVNULL)
    stack.callback(stack.enter_context(server).kill)
    for each in pods:
        each.run("clingate")
    for each in pods:
        until(lambda each=each: get(each.probe("startupProbe")))
        each.run("agent")
    gate = stack.enter_context(Gate(pods[0].container("agent")["env"][0]["value"]))

    def finds(query):
        gate.decide("Book a table for two.")
        route("no")
        for variable, value in {"$gate": JOB, "$agent": JOB, "$__rate_interval": "1m"}.items():
            query = query.replace(variable, value)
        reply = get(f"http://{web}/api/v1/query?{urlencode({'query': query})}")
        rows = json.loads(reply)["data"]["result"] if reply else []
        return any(math.isfinite(float(row["value"][1])) for row in rows)

    dashboard = json.loads(resources["ConfigMap"]["data"]["clingate.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        queries.append(variable["query"].removeprefix("label_values(").removesuffix(", job)"))
    for rule in rules["groups"][0]["rules"]:
        # An alert's query, less the threshold that ends it.
        queries.append(rule.get("record") or rule["expr"].rsplit(maxsplit=2)[0])
    queries.append('ALERTS{alertname="ClingateModelNotLoaded", alertstate="firing"}')
    for query in queries:
        print(query)
        until(lambda query=query: finds(query))


def counter(*spells):
    """A counter's samples, one a minute, from spells of (minutes, increase each minute)."""
    total = 0
    return " ".join(str(total := total + step) for minutes, step in spells for _ in range(minutes))


def answers(**reasons):
    return {
        'clingate_server_answers_total{clingate_question="specialty",'
        f'clingate_verdict="{"act" if reason == "CERTIFIED" else "escalate"}",'
        f'clingate_reason="{reason}",': values
        for reason, values in reasons.items()
    }


def change(before, after):
    return counter((360, before), (60, after))


def audited(max_error, count, disagreeing):
    """That many audits in all, spread over the seven hours."""
    labels = f'{{clingate_question="route",clingate_max_error="{max_error}",'
    totals = {
        f'clingate_client_audits_total{labels}clingate_result="agree",': count - disagreeing,
        f'clingate_client_audits_total{labels}clingate_result="disagree",': disagreeing,
        f"clingate_client_audit_allowance_total{labels}": count * max_error,
    }
    return {series: counter((420, total / 420)) for series, total in totals.items()}


def replicas(*serving):
    return {
        f'clingate_server_bundle{{clingate_bundle="{hash}",clingate_name="{name}",': values
        for hash, values in serving
        for name in ("default", "desk")
    }


FALLBACKS = 'clingate_client_fallbacks_total{clingate_reason="GATE_UNAVAILABLE",'
SCENES = {
    "steady": (answers(CERTIFIED=change(40, 45), LOW_CONFIDENCE=change(60, 55)), []),
    "busier": (answers(CERTIFIED=change(40, 400), LOW_CONFIDENCE=change(60, 600)), []),
    "too quiet to tell": (answers(CERTIFIED=change(40, 0), OUT_OF_DOMAIN=change(10, 5)), []),
    "a restart": (
        answers(CERTIFIED=f"{counter((400, 40))} {counter((20, 40))}", UNCERTIFIED=change(60, 60)),
        [],
    ),
    "a jump": (
        answers(CERTIFIED=change(40, 10), LOW_CONFIDENCE=change(60, 90)),
        ["EscalationRateJumped"],
    ),
    "a collapse": (
        answers(CERTIFIED=change(40, 90), LOW_CONFIDENCE=change(60, 10)),
        ["EscalationRateCollapsed"],
    ),
    "a new pod that never escalates": (
        answers(CERTIFIED=change(40, 100), LOW_CONFIDENCE=counter((360, 60))),
        ["EscalationRateCollapsed"],
    ),
    "drift at the same rate": (
        answers(CERTIFIED=change(40, 40), UNCERTIFIED=change(55, 10), OUT_OF_DOMAIN=change(5, 50)),
        ["OutOfDomain"],
    ),
    "audits at the bound": (audited(0.1, 10_000, 1_000), []),
    "audits above it by chance": (audited(0.1, 200, 30), []),
    "too few audits to tell": (audited(0.1, 20, 15), []),
    "audits within a looser bound": (audited(0.2, 200, 40), []),
    "audits far above the bound": (audited(0.1, 200, 40), ["DisagreementAboveBound"]),
    "many audits a little above it": (audited(0.1, 10_000, 1_150), ["DisagreementAboveBound"]),
    "a good bound does not hide a bad one": (
        audited(0.3, 5_000, 500) | audited(0.05, 200, 30),
        ["DisagreementAboveBound"],
    ),
    "a question stops": (
        {'clingate_client_broken_bounds_total{clingate_result="stopped",': "0x400 1x20"},
        ["BoundBroken"],
    ),
    "falling back": ({FALLBACKS: change(0, 10)}, ["CallersFallingBack"]),
    "a blip": ({FALLBACKS: counter((416, 0), (1, 50), (3, 0))}, []),
    "no model": ({"clingate_server_model_loaded{": "0x420"}, ["ModelNotLoaded"]),
    "a bad update": ({"clingate_server_reload_refused{": "0x418 1 1"}, ["BundleRefused"]),
    "an update under way": (replicas(("old", "1x419"), ("new", "_x414 1x5")), []),
    "one left behind": (
        replicas(("old", "1x419"), ("new", "_x389 1x30")),
        ["ReplicasDiffer"],
    ),
    "down": ({'up{container="clingate",': "1x400 0x20"}, ["Down"]),
    "the agent is down": ({'up{container="agent",': "0x420"}, []),
}


@pytest.mark.parametrize("scene", SCENES)
def test_alerts(tool, render, tmp_path, scene):
    series, alerts = SCENES[scene]
    rules = render("clingate", monitoring=MONITORING)["PrometheusRule"]["spec"]
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'{start}job="{JOB}",namespace="clinic"}}', "values": values}
            for start, values in series.items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "419m",
                "exp_samples": [
                    {"labels": f'{{alertname="Clingate{name}"}}', "value": 1} for name in alerts
                ],
            }
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    for command in (["check", "rules", "rules.yml"], ["test", "rules", "test.yml"]):
        result = subprocess.run([tool("promtool"), *command], cwd=tmp_path, capture_output=True)
        assert result.returncode == 0, (result.stdout + result.stderr).decode()
