tokenizers:
  char: {kind: char}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}

models: [kn6, fast, no-copying]  # everything to score

ngrams:
  kn6: {tokenizer: char, smoothing: kneser-ney, order: 6}

# For an idea of your own, add a line here, and its name to `models` and to a comparison.
networks:
  fast: {recipe: fast, tokenizer: bpe1024}
  no-copying: {recipe: fast, tokenizer: bpe1024, net: {copying: null}}

comparisons:
  copying: [fast, no-copying]  # run it with `lmlab repro copying`

recipes:
  fast:
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {family: transformer, layers: 1, width: 96, context: 8192, mixers: [none], positions: none,
      bias: false, init: zero, embedding_std: 0.3, conv: 3, bigrams: 32768,
      copying: {lengths: [1, 2, 3, 6], matches: 2}, mlp: {activation: relu2, ratio: 2}}
    train: {steps: 2000, passes: 0.52, taper: 0.42, batch: 1, length: 2048,
      optimizer: {kind: adamw, matrix_rate: 0.01, head_rate: 0.012, betas: [0.5, 0.99]},
      schedule: {kind: wsd, warmup: 0.05, decay: 0.7}}
