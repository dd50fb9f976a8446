tokenizers:
  char: {kind: char}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}

models: [kn6, fast, no-counts]  # `lmlab repro` keeps this list up to date

ngrams:
  kn6: {tokenizer: char, smoothing: kneser-ney, order: 6}

# For an idea of your own, add a line here, and its name to a comparison.
networks:
  fast: {recipe: fast, tokenizer: bpe1024}
  no-counts: {recipe: fast, tokenizer: bpe1024, net: {counts: null}}

comparisons:
  counts: [fast, no-counts]  # run it with `lmlab repro counts`

recipes:
  fast:
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {family: transformer, layers: 1, width: 64, context: 16384, mixers: [none], conv: 4,
      positions: none, bias: false, init: zero, embedding_std: 0.3,
      counts: {order: 5, windows: [512, 8192]}, mlp: {activation: relu2, ratio: 2}}
    train:
      steps: 8000
      passes: 0.67
      taper: 0.38
      decay_taper: 0.6
      batch: 16
      length: 64
      optimizer: {matrix_rate: 0.007, head_rate: 0.012, betas: [0.5, 0.99], weight_decay: 0.05}
      schedule: {kind: wsd, warmup: 0.05, decay: 0.7}
  study:  # what `lmlab try` changes, and holds the change against
    seeds: 4
    search: {train: {optimizer: {matrix_rate: [0.0125, 0.025, 0.05]}}}
    net: {family: transformer, layers: 2, width: 64, context: 64, positions: rope, norm: rms,
      bias: false, init: zero, embedding_std: 0.3, attention: {heads: 2, qk_norm: true},
      mlp: {activation: relu2, ratio: 4}}
    train: {steps: 200, passes: 1.7, taper: 0.15, batch: 16, evaluations: 4, evaluated_tokens: 16384,
      rollbacks: 2, schedule: {kind: wsd, warmup: 0.02, decay: 0.8},
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.02, head_rate: 0.01, betas: [0.8, 0.95]}}
