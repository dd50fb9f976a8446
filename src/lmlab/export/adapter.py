"""Any of our models behind the interface of `transformers`. An exported folder imports this.

It holds the stored arrays and asks the model protocol for each prediction, so it knows nothing of
architectures. It has no cache and gives no gradients.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from lmlab.core.params import Runtime, parse
from lmlab.core.protocol import Floats, LanguageModel, Tokens
from lmlab.export.adapted import MODEL_TYPE, unpack
from lmlab.models.loading import build
from lmlab.scoring.windows import sliding

IGNORED = -100  # a label that does not count


class LmlabConfig(PretrainedConfig):
    model_type = MODEL_TYPE


class LmlabForCausalLM(PreTrainedModel, GenerationMixin):
    config_class = LmlabConfig

    def __init__(self, config: LmlabConfig) -> None:
        super().__init__(config)
        self.arrays = nn.Module()
        for name, (dtype, shape) in config.arrays.items():
            empty = torch.empty(shape, dtype=getattr(torch, dtype))
            if empty.dtype == torch.float32:
                self.arrays.register_parameter(name, nn.Parameter(empty, requires_grad=False))
            else:
                self.arrays.register_buffer(name, empty)
        self._built: dict[torch.device, LanguageModel] = {}
        self.post_init()

    def _model(self) -> LanguageModel:
        """Built on first use, since the arrays arrive after `__init__`."""
        if self.device not in self._built:
            arrays = {
                name: tensor.to("cpu", getattr(torch, self.config.arrays[name][0])).numpy()
                for name, tensor in self.arrays.state_dict().items()
            }
            device = "cuda" if self.device.type == "cuda" else "cpu"  # lmlab runs on no other
            where = {"device": device, "threads": torch.get_num_threads()}
            runtime = parse(Runtime, where, "runtime")
            self._built = {self.device: build(unpack(self.config.lmlab, arrays), runtime)}
        return self._built[self.device]

    def _predict(self, tokens: Tokens, only_last: bool) -> Floats:
        model = self._model()
        if only_last:
            return model.predict(tokens[None, -(model.context or len(tokens)) :], last=1)[0]
        # `sliding` takes the last token for a target, so give it one more.
        return np.concatenate(list(sliding(model, np.append(tokens, 0))))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        logits_to_keep: int = 0,
        **unused: Any,
    ) -> CausalLMOutput:
        """The logits are log-probabilities. Padding is not read, and gets zeros."""
        real = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        real, only_last = real.bool().cpu(), logits_to_keep == 1
        length = 1 if only_last else input_ids.shape[1]
        logits = torch.zeros(len(input_ids), length, self.config.vocab_size)
        for row, tokens in enumerate(input_ids.cpu()):
            if (places := real[row, -length:]).any():
                log_p = self._predict(tokens[real[row]].numpy(), only_last)
                logits[row, places] = torch.from_numpy(log_p).float()
        logits = logits[:, -logits_to_keep:].to(input_ids.device)
        if labels is None:
            return CausalLMOutput(logits=logits)
        loss = nn.functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:], ignore_index=IGNORED)
        return CausalLMOutput(loss=loss, logits=logits)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **unused: Any
    ) -> dict[str, Any]:
        return {"input_ids": input_ids, "attention_mask": attention_mask, "logits_to_keep": 1}
