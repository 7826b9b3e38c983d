"""The folders that release 0.1 was asked about. The large ones are built here, byte for byte."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).parent
BUNDLES = HERE / "bundles"
DEFAULT = HERE.parents[1] / "server/clingate_server/format1/default"
STATES = json.loads((HERE / "states.json").read_bytes())
# JSON states, which are asked of the setup `recertified` over HTTP.
POSTED = json.loads((HERE / "posted_states.json").read_bytes())

_DRAFT = {"question": "draft", "subject": "skin", "numbers": {"sureness": 0.9}}
_ANSWER_OK = {"question": "answer_ok", "subject": "Psoriasis"}
_BOTH = ["specialty", "sufficient"]
# The folders served together, and what they are asked.
SETUPS = {
    "fitted": (
        ["desk", "intent", "draft"],
        ["desk", "intent", _DRAFT, _DRAFT | {"key": "unnumbered", "numbers": {}}],
    ),
    "recertified": (["desk", "desk-recertified", "specialty-recertified"], ["desk", "specialty"]),
    "full": (
        ["own", "own-desk", "own-sufficient"],
        [
            *[*_BOTH, "emergency", "desk", _ANSWER_OK],
            _ANSWER_OK | {"key": "claimed", "claimed_confidence": 0.8},
        ],
    ),
    "calibrated": (["calibrated"], _BOTH),
    "calibrated beside a full bundle": (["own-calibrated", "own"], _BOTH),
    "calibrated and recertified": (["calibrated", "calibrated-recertified"], _BOTH),
    "uncalibrated and recertified": (["checkpoint", "checkpoint-recertified"], _BOTH),
}


def asks(setup):
    return [{"question": ask} if isinstance(ask, str) else ask for ask in SETUPS[setup][1]]


def body(state):
    named = {name: {"x_question": name} for name in SETUPS["recertified"][1]}
    return {"state": state, "questions": named, "x_max_error": 0.3}


def folder(name, scratch):
    """The folder of this name, which is built under `scratch` if it is large."""
    target = scratch / name
    if name == "own":
        return target if target.exists() else _full_bundle(target)
    if name in ("checkpoint", "calibrated", "own-calibrated"):
        if not target.exists():
            _checkpoint(target)
            if (BUNDLES / name).exists():
                shutil.copy(BUNDLES / name / "calibration.json", target)
        return target
    return BUNDLES / name


def _full_bundle(target):
    """As if trained again: another encoder hash, another head and another emergency cut-off."""
    target.mkdir()
    tensors = load_file(DEFAULT / "weights.safetensors")
    tensors["meaning.bias"] = tensors["meaning.bias"] / 2
    tensors["sufficient.bias"] = tensors["sufficient.bias"] + 1
    save_file(tensors, target / "weights.safetensors")
    manifest = json.loads((DEFAULT / "bundle.json").read_bytes())
    sha256 = hashlib.sha256((target / "weights.safetensors").read_bytes()).hexdigest()
    manifest |= {"name": "own", "weights_sha256": sha256}
    manifest["guards"]["emergency"] = 0.05
    (target / "bundle.json").write_text(json.dumps(manifest))
    return target


def _checkpoint(target):
    """One layer of random weights."""
    target.mkdir()
    width, layer = 16, "backbone.layers.0"
    config = {"num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"hidden_size": width, "intermediate_size": 32}
    settings = {
        "specialties": ["dermatology", "Pulmonology", "Urology", "Obstetrics & Gynecology"],
        "noul_options": ["insufficient", "sufficient"],
        "heads": {
            "derm.choice": {"temperature": 0.7, "act_threshold": 0.01},
            "derm.noul": {"temperature": 1.6, "act_threshold": 0.02},
        },
    }
    shapes = {
        "backbone.embeddings.tok_embeddings.weight": (50368, width),
        f"{layer}.attn.Wqkv.weight": (3 * width, width),
        f"{layer}.attn.Wo.weight": (width, width),
        f"{layer}.mlp.Wi.weight": (64, width),
        f"{layer}.mlp.Wo.weight": (width, 32),
    }
    for norm in ("backbone.embeddings.norm", f"{layer}.mlp_norm", "backbone.final_norm"):
        shapes[f"{norm}.weight"] = (width,)
    parts = {"scorer.0": (256, width), "scorer.2": (1, 256)}
    parts |= {"act_head.0": (128, width + 4), "act_head.2": (2, 128)}
    for head in settings["heads"]:
        for part, shape in parts.items():
            shapes |= {f"heads.{head}.{part}.weight": shape, f"heads.{head}.{part}.bias": shape[:1]}
    # numpy promises never to change this generator's stream.
    random = np.random.RandomState(0)
    weights = {
        name: (random.randint(-64, 65, shape) / 128 + ("norm" in name)).astype(np.float16)
        for name, shape in shapes.items()
    }
    save_file(weights, target / "model.safetensors")
    (target / "config.json").write_text(json.dumps(config))
    (target / "medgate_config.json").write_text(json.dumps(settings))
    revision = "8949b909ec900327062f0ebf497f51aef5e6f0c8"
    tokenizer = hf_hub_download("answerdotai/ModernBERT-base", "tokenizer.json", revision=revision)
    shutil.copyfile(tokenizer, target / "tokenizer.json")
