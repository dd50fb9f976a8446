"""Hold a model from the hub against `transformers` and a reference loss. Run in a default lab."""

from pathlib import Path

import torch
import transformers

from lmlab import api
from lmlab.scoring.texts import ScoredText

NAME = "distilbert/distilgpt2"
# By `transformers`: Tiny Shakespeare's first 20,000 validation characters, in disjoint windows.
REFERENCE_BPC = 1.8611

passage = Path("data/splits/valid.txt").read_text("utf-8")[:20_000]
ours, theirs = api.load(f"hf:{NAME}"), transformers.AutoModelForCausalLM.from_pretrained(NAME)
tokens = torch.tensor([ours.encode(passage)[:512]])
with torch.inference_mode():
    gap = (ours.raw.net(tokens).logits[:, :, 0] - theirs(tokens).logits).abs().max().item()
text = ScoredText(ours.raw, lambda: [passage])
bpc = text.score(text.rows(in_windows=True)).bpc

print(f"{NAME}: logits differ by up to {gap:.1e}; {bpc:.4f} bits a character")
assert gap < 1e-3
assert abs(bpc - REFERENCE_BPC) < 2e-4
