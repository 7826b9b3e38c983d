import subprocess

import pytest


@pytest.mark.parametrize("chart", ["clingate", "example-agent"])
def test_lint(charts, chart):
    result = subprocess.run(["helm", "lint", "--strict", charts / chart], capture_output=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("chart", "values", "named"),
    [
        ("clingate", {"mode": "daemon"}, "mode"),
        ("clingate", {"service": {"replcias": 3}}, "replcias"),
        ("clingate", {"otlp": {"endpoint": "collector:4317"}}, "endpoint"),
        # To Kubernetes, an empty list lets everyone in.
        ("clingate", {"service": {"networkPolicy": {"metricsFrom": []}}}, "metricsFrom"),
        ("clingate", {"service": {"tls": {"mutual": True}}}, "needs service.tls.secret"),
        ("example-agent", {"clingate": {"mode": "service"}}, "set clingate.mode to sidecar"),
    ],
)
def test_a_bad_value_is_named(render, chart, values, named):
    with pytest.raises(ValueError, match=named):
        render(chart, **values)


def test_the_sidecar_starts_first_and_has_no_say_in_readiness(render):
    resources = render("example-agent")
    assert resources.keys() == {"Deployment", "Job"}
    for workload in resources.values():
        [gate] = workload["spec"]["template"]["spec"]["initContainers"]
        assert gate["restartPolicy"] == "Always"
        assert [key for key in gate if key.endswith("Probe")] == ["startupProbe"]
        assert gate["securityContext"]["readOnlyRootFilesystem"]


def test_the_pool_selects_its_own_pods_and_not_the_test(render):
    resources = render("clingate", monitoring={"podMonitor": {"enabled": True}})
    pool = resources["Deployment"]["spec"]["template"]
    for selector in (
        resources["Service"]["spec"]["selector"],
        resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
        resources["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"],
        resources["PodMonitor"]["spec"]["selector"]["matchLabels"],
    ):
        assert selector.items() <= pool["metadata"]["labels"].items()
        assert not selector.items() <= resources["Pod"]["metadata"]["labels"].items()


def test_a_gpu_serves_a_checkpoint_from_the_volume(render):
    model = {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "paths": ["derm"]}
    resources = render("clingate", gpu={"enabled": True}, model=model)
    [gate] = resources["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert {"--device=cuda", "--model=/models/derm"} <= set(gate["args"])
    assert gate["resources"]["limits"].keys() == {"memory", "nvidia.com/gpu"}
