# What the results must show; `lmlab check` fails otherwise.

claims:
  - name: SmolLM compresses the text
    metric: models.smollm.bpb
    max: 8
    source: A byte has 8 bits
