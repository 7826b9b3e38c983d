"""Changed bundles, under a real sidecar and in process."""

import gc
import itertools
import signal
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from clingate import Gate, Reason
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.manifests import HeadBundle, HeadManifest
from clingate_server.engine.limits import Limits
from clingate_server.engine.live import Live
from clingate_server.engine.settings import Settings
from clingate_server.engine.unloaded import Unloaded

SHIPPED = bundle.read(bundle.SHIPPED).manifest
VERSIONS = itertools.count()


def write(folder, name):
    """A small bundle, which withdraws the certificates of `urgency`."""
    [question] = [each for each in SHIPPED.questions if each.name == "urgency"]
    manifest = HeadManifest(
        kind="recertified",
        name=name,
        built_on=SHIPPED.weights_sha256,
        weights_sha256=bundle.weights_hash({}),
        questions=(question.model_copy(update={"certificates": ()}),),
    )
    bundle.write(HeadBundle(manifest, {}), "", folder, source=f"{name}.csv")
    return folder


def project(volume, name, damaged=False):
    """Updates a volume as the kubelet does: the files are links through one link, which moves."""
    version = write(volume / f"..{next(VERSIONS)}", name)
    if damaged:
        (version / bundle.WEIGHTS).write_bytes(b"cut short")
    (volume / "..data_tmp").symlink_to(version.name)
    (volume / "..data_tmp").replace(volume / "..data")
    for file in version.iterdir():
        if not (volume / file.name).is_symlink():
            (volume / file.name).symlink_to(f"..data/{file.name}")


def serving_urgency(gate):
    return next((q.bundle for q in gate.info().questions if q.name == "urgency"), None)


@pytest.fixture
def metrics():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def samples(name):
        text = httpx.get(f"http://{address}/metrics", trust_env=False).text
        found = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return [sample for sample in found if sample.name == f"clingate_server_{name}"]

    samples.flag = f"--metrics={address}"
    return samples


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_update_a_bad_one_and_a_rollback_lose_no_call(
    serve, cli, metrics, until, tmp_path, workers
):
    volume = tmp_path / "volume"
    project(volume, "monday")
    sidecar = serve(f"--model={volume}", metrics.flag, f"--workers={workers}")
    serials, stop = itertools.count(), threading.Event()

    def call():
        hashes = []
        while not stop.wait(0.02):
            hashes.append(gate.decide(f"A cough for {next(serials)} days.", "urgency").bundle_hash)
        return hashes

    def dated():
        return {each.labels["clingate_name"]: each.labels for each in metrics("bundle")}

    gate = Gate(sidecar.address, timeout=30, on_error="raise")
    with gate, ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        try:
            monday = dated()["monday"]
            project(volume, "tuesday")
            until(lambda: serving_urgency(gate) == "tuesday")
            assert "monday" not in dated()
            tuesday = dated()["tuesday"]

            project(volume, "wednesday", damaged=True)
            until(lambda: metrics("reload_refused")[0].value)
            assert dated()["tuesday"] == tuesday
            shown = cli("stats", metrics.flag).stdout
            assert ("tuesday.csv" in shown, "was refused" in shown) == (True, True)
            until(lambda: "is not the file that was certified" in sidecar.log.read_text())

            project(volume, "monday")
            until(lambda: serving_urgency(gate) == "monday")
            assert not metrics("reload_refused")[0].value
        finally:
            stop.set()
        seen = [caller.result() for caller in callers]

    first, second = monday["clingate_bundle"], tuesday["clingate_bundle"]
    for hashes in seen:
        turns = [key for key, _ in itertools.groupby(hashes)]
        assert turns in ([first, second, first], [first, second])
    # Each call had one new fact, and the counters ran on through both changes.
    assert metrics("cache_misses_total")[0].value == sum(map(len, seen))
    assert tuesday["clingate_source"] == "tuesday.csv"
    age = datetime.now(UTC) - datetime.fromisoformat(tuesday["clingate_created"])
    assert timedelta() <= age < timedelta(hours=1)


def test_sighup_loads_a_bundle_that_was_missing_over_grpc_and_http(serving, until, tmp_path):
    folder = tmp_path / "bundle"
    flags = f"--model={folder}", "--no-watch", "--escalate-on-bad-model"
    with serving(tmp_path / "log", *flags) as sidecar, Gate(sidecar.address, timeout=30) as gate:
        write(folder, "mended")
        assert gate.decide("A cough.").reason is Reason.GATE_UNAVAILABLE
        sidecar.process.send_signal(signal.SIGHUP)
        until(lambda: serving_urgency(gate) == "mended")
        assert gate.decide("A cough.").answers
        listed = httpx.get(f"{sidecar.url}/v1/models", trust_env=False).json()
        assert "urgency" in listed["x_questions"]


def test_a_gate_in_process_watches_only_if_asked(until, tmp_path):
    folder = write(tmp_path / "bundle", "first")
    fixed, watching = Gate.in_process(model=folder), Gate.in_process(model=folder, watch=True)
    write(folder, "second")
    until(lambda: (serving_urgency(fixed), serving_urgency(watching)) == ("first", "second"))


def test_a_call_in_hand_keeps_its_engine_which_is_then_freed(until):
    live = Live(lambda: Settings().engine(Limits(), 0))
    gc.disable()  # the sidecar freezes what it has loaded, so no collection would free a cycle
    try:
        with ThreadPoolExecutor(1) as pool, live.held() as engine:
            old = weakref.ref(engine._model.encoder)
            reloading = pool.submit(live.reload)
            until(lambda engine=engine: live.engine is not engine)
            assert not reloading.done()
            del engine
        assert old() is None
    finally:
        gc.enable()


def test_files_that_change_while_they_are_read_are_read_again(tmp_path):
    folder, later = write(tmp_path / "bundle", "first"), [None, "third"]

    def load():
        engine = Unloaded(Limits(), 1)
        engine.info.bundle_hash = bundle.read(folder).manifest.name
        if later and (name := later.pop(0)):
            write(folder, name)
        return engine

    live = Live(load, [folder])
    write(folder, "second")
    live.reload(if_stale=True)
    assert live.engine.info.bundle_hash == "third"


def test_the_date_and_the_source_are_in_no_hash(tmp_path):
    first = bundle.read(write(tmp_path / "a", "same"))
    bundle.write(first, "", tmp_path / "b", source="elsewhere")
    second = bundle.read(tmp_path / "b")
    assert (second.hash, second.manifest.source) == (first.hash, "elsewhere")
