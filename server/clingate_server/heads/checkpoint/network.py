"""Medical-OpenJev's network on torch: ModernBERT, an option scorer and an act head.

Importing this needs the torch extra.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import nn
from transformers.initialization import no_init_weights

# The longest input that the published heads were given.
MAX_TOKENS = 2048


class Output(NamedTuple):
    probabilities: list[float]
    p_act: float


def backbone_of(config: dict[str, Any]) -> nn.Module:
    """A ModernBERT whose weights are yet to be loaded. No code that `config` names is used."""
    with no_init_weights():
        backbone: nn.Module = transformers.AutoModel.from_config(  # type: ignore[no-untyped-call]
            transformers.ModernBertConfig.from_dict(config),
            dtype=torch.float32,
            attn_implementation="sdpa",
            trust_remote_code=False,
        )
    return backbone


class _Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scorer = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, 1))
        self.act_head = nn.Sequential(nn.Linear(width + 4, 128), nn.GELU(), nn.Linear(128, 2))

    def forward(self, cls: torch.Tensor, markers: torch.Tensor, temperature: float) -> Output:
        p = (self.scorer(markers)[:, 0] / temperature).softmax(0)
        first, second = p.topk(2).values
        entropy = torch.special.entr(p).sum() / math.log(len(p))
        spread = torch.stack([first, first - second, entropy, p.new_tensor(len(p) / 255)])
        # In single precision, P(act) would soon round up to a threshold of 1, which means never.
        p_act = self.act_head(torch.cat([cls, spread])).double().softmax(0)[0]
        return Output(p.tolist(), float(p_act))


class Network(nn.Module):
    """A head for each entry of `options`. It stays in fp32: bf16 is far slower on most CPUs."""

    def __init__(
        self, backbone: Any, tokenizer: Path, options: Mapping[str, Sequence[str]], threads: int
    ) -> None:
        super().__init__()
        torch.set_num_threads(threads)
        self.backbone = backbone
        self.heads = nn.ModuleDict({name: _Head(backbone.config.hidden_size) for name in options})
        self._max_tokens = min(MAX_TOKENS, backbone.config.max_position_embeddings)
        self._tokenizer = Tokenizer.from_str(tokenizer.read_text("utf-8-sig"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._cls, mask = self._ids("[CLS]"), self._tokenizer.token_to_id("[MASK]")
        self._endings: dict[str, tuple[list[int], list[int]]] = {}
        for name, listed in options.items():
            marked = " | ".join(f"[MASK] {option}" for option in listed)
            ids = self._ids(f" ||| {marked}[SEP]")
            # Markers are counted back from the end, so nothing in a state can be taken for one.
            markers = [place - len(ids) for place, token in enumerate(ids) if token == mask]
            if len(markers) != len(listed):
                raise ValueError(f"the tokenizer does not find one [MASK] for each {name} option")
            self._endings[name] = ids, markers
        # From here on, "[MASK]" and "[SEP]" are text.
        self._tokenizer.encode_special_tokens = True
        self.eval()

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def load(self, file: Path, tier: str) -> None:
        """Take every weight from the file. Other tiers' heads may be left over, and no more."""
        weights = {
            name.replace(f"heads.{tier}.", "heads.", 1): tensor
            for name, tensor in load_file(file).items()
            if name.startswith(("backbone.", f"heads.{tier}."))
        }
        missing, unexpected = self.load_state_dict(weights, strict=False)
        for names, fault in ((missing, "lacks"), (unexpected, "has no place for")):
            if names:
                first = names[0].replace("heads.", f"heads.{tier}.", 1)
                raise ValueError(f"it {fault} {len(names)} of the weights, such as {first}")

    @torch.inference_mode()
    def forward(self, facts: Sequence[str], head: str, temperature: float = 1) -> Output | None:
        """One pass. None if the state does not fit whole."""
        ending, markers = self._endings[head]
        ids = self._cls + self._ids(" | ".join(facts)) + ending
        if len(ids) > self._max_tokens:
            return None
        inputs = torch.tensor([ids], device=self.backbone.device)
        hidden = self.backbone(input_ids=inputs).last_hidden_state[0]
        output: Output = self.heads[head](hidden[0], hidden[markers], temperature)
        return output
