# What the results must show; `lmlab check` fails otherwise.

corpora:
  shakespeare: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed

claims:
  - name: SmolLM compresses the text
    metric: models.smollm.bpb
    max: 8
    source: A byte has 8 bits
  - name: SmolLM beats GPT-2, which beats Kneser-Ney
    ascending: [models.smollm.bpc, models.gpt2.bpc, models.kn6.bpc]
    source: Finding
    corpus: shakespeare
  - name: GPT-2
    metric: models.gpt2.bpc
    value: 1.821
    tolerance: 0.002
    source: Finding
    corpus: shakespeare
  - name: SmolLM
    metric: models.smollm.bpc
    value: 1.523
    tolerance: 0.002
    source: Finding
    corpus: shakespeare
  - name: At 4×, YaRN beats NTK-aware scaling, which beats unchanged RoPE
    ascending: [studies.extension.smollm.at_once.yarn.4.bpc,
      studies.extension.smollm.at_once.ntk.4.bpc,
      studies.extension.smollm.at_once.unchanged.4.bpc]
    source: Finding
    corpus: shakespeare
  - name: At 4×, YaRN saves a good part of the needles' bits
    metric: studies.needle.smollm.variants.yarn.share
    min: 0.2
    source: Finding
    corpus: shakespeare
  - name: At 4×, unchanged RoPE saves next to none
    metric: studies.needle.smollm.variants.unchanged.share
    max: 0.05
    source: Finding
    corpus: shakespeare
