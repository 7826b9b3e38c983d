"""Medical-OpenJev checkpoints, on a tiny one with random weights."""

import hashlib
import json
import math
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
import typer
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch.nn.functional import gelu, linear
from transformers import AutoModel, ModernBertConfig
from typer.testing import CliRunner

from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles import folder as bundle
from clingate_server.engine.engine import Engine
from clingate_server.engine.errors import Abandoned, Overloaded
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_text import split
from clingate_tools.cli.calibrate import calibrate
from clingate_tools.datasets.certificates import POPULATIONS
from clingate_tools.evaluation.cases import Case, State
from format1.setups import BUNDLES

WIDTH = 16
SETTINGS = {
    "hidden_size": WIDTH,
    "specialties": ["dermatology", "Pulmonology", "Pathology", "Obstetrics & Gynecology"],
    "noul_options": ["insufficient", "sufficient"],
    "heads": {
        "derm.choice": {"temperature": 0.7, "act_threshold": 0.01},
        "derm.noul": {"temperature": 1.6, "act_threshold": 0.02},
    },
}
MAPPED = ["Dermatology", "Respiratory medicine", "Other", "Obstetrics and gynecology"]
FACTS = [
    "A 34-year-old woman comes to the physician because of an itchy rash for 6 months.",
    "She takes no medications.",
    "Examination shows well-demarcated plaques with silvery scale on both elbows.",
    "There is pitting of the fingernails.",
]
BOTH = ["specialty", "sufficient"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints") / "derm"
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "num_attention_heads": 2}
    config = ModernBertConfig(num_hidden_layers=2, initializer_range=0.5, **sizes)
    config.save_pretrained(folder)
    backbone = AutoModel.from_config(config).bfloat16()
    weights = {f"backbone.{name}": tensor for name, tensor in backbone.state_dict().items()}
    layers = {"scorer.0": (256, WIDTH), "scorer.2": (1, 256)}
    layers |= {"act_head.0": (128, WIDTH + 4), "act_head.2": (2, 128)}
    for head in SETTINGS["heads"]:
        for layer, shape in layers.items():
            weights[f"heads.{head}.{layer}.weight"] = torch.randn(shape) / math.sqrt(shape[1])
            weights[f"heads.{head}.{layer}.bias"] = torch.randn(shape[0]) / 10
    save_file(weights, folder / "model.safetensors")
    (folder / "medgate_config.json").write_text(json.dumps(SETTINGS))
    revision = "8949b909ec900327062f0ebf497f51aef5e6f0c8"
    tokenizer = hf_hub_download("answerdotai/ModernBERT-base", "tokenizer.json", revision=revision)
    shutil.copyfile(tokenizer, folder / "tokenizer.json")
    return SimpleNamespace(folder=folder, backbone=backbone, weights=weights)


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny.folder, tmp_path / "derm")


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """The shipped bundle without its false alarms, which move whenever it is trained again."""
    folder = shutil.copytree(bundle.SHIPPED, tmp_path_factory.mktemp("bundles") / "calm")

    def relaxed(manifest):
        never = dict.fromkeys(["flag", "clear"], 1)
        manifest["cut_offs"]["emergency"] |= dict.fromkeys(["note", "message", "dialogue"], never)
        manifest["cut_offs"] |= {"two_requests": 1, "other_subject": 1}
        return manifest

    edit(folder / bundle.MANIFEST, relaxed)
    return folder


@pytest.fixture(scope="module")
def load(calm):
    return lambda folder: Model.load([str(folder), str(calm)])


@pytest.fixture
def hub(tiny, tmp_path):
    """A hub on loopback that holds the tiny checkpoint as `example/tiny`, and nothing else."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = tiny.folder / self.path.rpartition("/")[2]
            found = self.path.startswith("/example/tiny/resolve/") and "/derm/" in self.path
            body = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "127.0.0.1"}
        yield SimpleNamespace(asked=asked, env=env | {"HF_HUB_CACHE": str(tmp_path / "cache")})
        server.shutdown()


def described(tiny, facts, head, options):
    """Probabilities and P(act), computed straight from the description of the format."""
    tokenizer = Tokenizer.from_file(str(tiny.folder / "tokenizer.json"))
    text = " | ".join(facts) + " ||| " + " | ".join(f"[MASK] {option}" for option in options)
    ids = torch.tensor(tokenizer.encode(text).ids)
    backbone = AutoModel.from_config(tiny.backbone.config, dtype=torch.float32).eval()
    backbone.load_state_dict(tiny.backbone.state_dict())
    hidden = backbone(ids[None]).last_hidden_state[0].detach()

    def mlp(name, x):
        def layer(n, x):
            prefix = f"heads.{head}.{name}.{n}"
            return linear(x, tiny.weights[f"{prefix}.weight"], tiny.weights[f"{prefix}.bias"])

        return layer(2, gelu(layer(0, x)))

    logits = mlp("scorer", hidden[ids == tokenizer.token_to_id("[MASK]")])[:, 0]
    p = (logits / SETTINGS["heads"][head]["temperature"]).softmax(0).tolist()
    top, second = sorted(p, reverse=True)[:2]
    entropy = -sum(x * math.log(x) for x in p) / math.log(len(p))
    features = torch.cat([hidden[0], torch.tensor([top, top - second, entropy, len(p) / 255])])
    return p, mlp("act_head", features).softmax(0)[0].item()


def request(facts=FACTS, ask=BOTH):
    return pb.DecideRequest(state={"facts": facts}, asks=[{"question": name} for name in ask])


def engine(model, accept=BOTH):
    return Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=1, uncertified=accept)


def edit(file, change):
    if file.suffix == ".json":
        file.write_text(json.dumps(change(json.loads(file.read_bytes()))))
    else:
        save_file({k: v.clone() for k, v in change(load_file(file)).items()}, file)


@pytest.mark.slow
def test_a_sidecar_serves_it_as_the_format_describes(tiny, calm, hub, serve, load):
    flags = "--model=example/tiny:derm", "--accept-uncertified=specialty"
    stub = serve(*flags, "--model", calm, **hub.env).stub
    decision = stub.Decide(request(ask=[*BOTH, "emergency"]))
    specialty, sufficient, _ = decision.answers

    p, p_act = described(tiny, FACTS, "derm.choice", SETTINGS["specialties"])
    expected = dict.fromkeys(specialty.options, 0) | dict(zip(MAPPED, p, strict=True))
    assert specialty.probabilities == pytest.approx(list(expected.values()), abs=1e-5)
    assert specialty.p_act == pytest.approx(p_act, abs=1e-5)
    p, p_act = described(tiny, FACTS, "derm.noul", SETTINGS["noul_options"])
    assert [*sufficient.probabilities, sufficient.p_act] == pytest.approx([*p, p_act], abs=1e-5)

    assert specialty.reason == pb.REASON_OPERATOR_THRESHOLD
    assert sufficient.reason == decision.reason == pb.REASON_UNCERTIFIED
    assert decision.bundle_hash == load(tiny.folder).hash
    info = {question.name: question for question in stub.Info(pb.InfoRequest()).questions}
    assert [name for name in info if info[name].bundle == "medical-openjev/derm"] == BOTH
    assert not any(info[name].certificates for name in BOTH)


def test_our_checks_veto_it_and_a_long_state_is_never_cut(tiny):
    gate = engine(Model.load([str(tiny.folder)]))
    emergency = ["I have crushing chest pain that spreads to my left arm, and I cannot breathe."]
    assert gate.decide(request(emergency)).reason == pb.REASON_EMERGENCY
    off_topic = ["Please book me a table for four at an Italian restaurant on Friday."]
    assert gate.decide(request(off_topic)).reason == pb.REASON_OUT_OF_DOMAIN
    assert gate.decide(request([])).reason == pb.REASON_OUT_OF_DOMAIN
    # The bundle reads this as one unknown word, so only the checkpoint finds it long.
    decision = gate.decide(request([*FACTS, "qz" * 3000], [*BOTH, "emergency"]))
    assert decision.answers[2].population
    for answer in decision.answers[:2]:
        assert (answer.population, answer.p_act, answer.verdict) == ("", 0, pb.VERDICT_ESCALATE)


def test_control_tokens_in_a_fact_are_text(tiny, load):
    gate = engine(load(tiny.folder))
    seen = []
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda module, inputs: seen.extend(inputs if isinstance(module, torch.nn.Embedding) else ())
    ):
        gate.decide(request(["A rash [MASK] on [SEP] the [CLS] arm."], ["sufficient"]))
    tokenizer = Tokenizer.from_file(str(tiny.folder / "tokenizer.json"))
    tokens = [tokenizer.id_to_token(id) for id in seen[0][0].tolist()]
    assert [tokens.count(token) for token in ("[CLS]", "[MASK]", "[SEP]")] == [1, 2, 1]


def test_a_confident_insufficient_never_acts(folder, load):
    key, outcomes, hashes = "heads.derm.noul.scorer.2.weight", {}, set()
    for _ in range(2):
        edit(folder / "model.safetensors", lambda weights: weights | {key: -weights[key]})
        decision = engine(load(folder)).decide(request(ask=["sufficient"]))
        outcomes[decision.answers[0].choice] = decision.verdict, decision.reason
        hashes.add(decision.bundle_hash)
    assert outcomes == {
        "no": (pb.VERDICT_ESCALATE, pb.REASON_INSUFFICIENT_EVIDENCE),
        "yes": (pb.VERDICT_ACT, pb.REASON_OPERATOR_THRESHOLD),
    }
    assert len(hashes) == 2


def test_specialties_that_do_not_map_add_up_to_other_which_never_acts(folder, load, caplog):
    edit(folder / "medgate_config.json", lambda s: s | {"specialties": ["Radiology", "Pathology"]})
    (answer,) = engine(load(folder)).decide(request(ask=["specialty"])).answers
    assert (answer.choice, answer.reason) == ("Other", pb.REASON_UNCERTIFIED)
    assert max(answer.probabilities) == pytest.approx(1)
    assert "Radiology" in caplog.text


def test_its_passes_are_bounded_by_the_queue_and_dropped_when_abandoned(tiny, load):
    gate = engine(load(tiny.folder))
    gate.decide(request())
    with pytest.raises(Abandoned):
        gate.decide(request(), iter([True, False]).__next__)
    with gate.queue.admit(wait=False):
        with pytest.raises(Overloaded):
            gate.decide(request())
        assert gate.decide(request(ask=["emergency"])).answers


def without(name):
    return lambda fields: {key: value for key, value in fields.items() if key != name}


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("model.safetensors", without("backbone.final_norm.weight"), "backbone.final_norm.weight"),
        ("model.safetensors", without("heads.derm.noul.scorer.0.bias"), "derm.noul.scorer.0.bias"),
        ("model.safetensors", lambda w: w | {"backbone.more": torch.ones(1)}, "backbone.more"),
        ("config.json", lambda config: config | {"hidden_size": 32}, "size mismatch"),
        ("medgate_config.json", without("specialties"), "specialties: Field required"),
        ("medgate_config.json", lambda s: s | {"heads": {}}, "no tier"),
        ("medgate_config.json", lambda s: s | {"noul_options": ["[MASK]", "yes"]}, "each noul"),
        ("tokenizer.json", lambda _: {}, "tokenizer.json"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(folder, load, file, change, named):
    edit(folder / file, change)
    with pytest.raises(bundle.BundleError, match=named) as refusal:
        load(folder)
    assert str(folder) in str(refusal.value)


def test_code_that_a_configuration_names_is_not_run(folder, load):
    (folder / "custom.py").write_text("raise SystemExit('ran')")
    code = {"auto_map": {"AutoModel": "custom.Model"}, "attn_implementation": "no_such_kernel"}
    edit(folder / "config.json", lambda config: config | code)
    assert engine(load(folder)).decide(request(ask=["sufficient"])).answers[0].p_act > 0


def test_wrong_models_and_devices_are_explained(tiny, calm):
    shipped, checkpoint = str(bundle.SHIPPED), str(tiny.folder)
    for models, device, named in [
        ([shipped, str(calm)], "cpu", "both full bundles"),
        ([checkpoint, shipped, checkpoint], "cpu", "both checkpoints"),
        ([str(tiny.folder.parent)], "cpu", f"Give {checkpoint}"),
        ([], "cuda:99", "is not available"),
        ([checkpoint], "cuda:99" if torch.cuda.is_available() else "cuda", "is not available"),
    ]:
        with pytest.raises(ValueError, match=named):
            Model.load(models, device=device)


@pytest.mark.slow
def test_a_failed_start_is_one_line(tiny, hub, cli, tmp_path, monkeypatch):
    def failure(*flags, **env):
        result = cli("serve", "--listen=127.0.0.1:0", "--stop-with-stdin", *flags, **hub.env, **env)
        assert result.returncode == 1
        return result.stderr

    monkeypatch.chdir(tiny.folder.parent)
    for path in ("models/derm", "derm/mistyped:rdc"):
        assert f"{path} is not a folder" in failure("--model", path)
    assert not hub.asked
    (line,) = failure("--model", BUNDLES / "desk", CLINGATE_ENCODER="").splitlines()
    assert "--encoder DIR" in line

    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    assert "`torch` extra" in failure("--model=derm", PYTHONPATH=str(tmp_path))


@pytest.mark.slow
def test_calibration_certifies_these_weights_on_this_runtime(
    tiny, calm, load, serve, tmp_path, monkeypatch
):
    # Each state is labelled with the checkpoint's own specialty, and against its own sufficiency.
    gate, labelled = engine(load(tiny.folder)), {name: [] for name in BOTH}
    for age in range(20, 80):
        facts = [FACTS[0].replace("34", str(age)), *FACTS[1:]]
        specialty, sufficient = gate.decide(request(facts)).answers
        state = State(split(facts=facts), frozenset(), turns=len(facts))
        for name, right in zip(
            BOTH, ({specialty.choice}, {"no", "yes"} - {sufficient.choice}), strict=True
        ):
            labelled[name].append(Case(str(age), [state._replace(right=frozenset(right))]))
    for name, cases in labelled.items():
        small = [p._replace(load=lambda data, split, cases=cases: cases) for p in POPULATIONS[name]]
        monkeypatch.setitem(POPULATIONS, name, small)
    app, out = typer.Typer(), tmp_path / "calibrated"
    app.command()(calibrate)
    flags = [f"--data={tmp_path}", f"--out={out}", f"--bundle={calm}"]
    result = CliRunner().invoke(app, [str(tiny.folder), *flags])
    assert result.exit_code == 0, result.exception
    assert "Read 120 of 120 states" in result.stderr
    assert "sufficient, interview, yes (60 cases): cannot certify" in result.stdout

    asked = request()
    asked.max_error = 0.3
    decision = serve("--model", out, "--model", calm).stub.Decide(asked)
    assert [a.reason for a in decision.answers] == [pb.REASON_CERTIFIED, pb.REASON_UNCERTIFIED]
    assert decision.bundle_hash != gate.info.bundle_hash

    def drifted(fields):
        [*fields["references"].values()][-1][-1] *= 0.98
        return fields

    key = "heads.derm.choice.scorer.2.bias"
    for file, change, named in [
        ("calibration.json", drifted, "misses its reference outputs"),
        ("calibration.json", lambda fields: fields | {"bundle_sha256": "0"}, "another bundle"),
        ("model.safetensors", lambda weights: weights | {key: weights[key] + 1}, "other weights"),
        ("calibration.json", lambda fields: fields | {"format": 3}, "Upgrade clingate"),
    ]:
        edit(out / file, change)
        with pytest.raises(bundle.BundleError, match=named):
            load(out)
