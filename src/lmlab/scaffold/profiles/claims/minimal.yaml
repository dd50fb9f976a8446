# What the results must show; `lmlab check` fails otherwise. Once you have figures, bound them:
#   - {name: fast, metric: models.fast.bpc, max: 2.1, source: My first run}

claims:
  - name: Kneser-Ney compresses the text
    metric: models.kn6.bpb
    max: 8
    source: A byte has 8 bits
  - name: fast ends below a uniform guess among 1,024 tokens
    metric: models.fast.training.last_bits
    max: 10
    source: log2 of the vocabulary
  - name: Leaving copying out does not help
    metric: comparisons.copying.against.no-copying.high
    min: 0
    source: Finding
