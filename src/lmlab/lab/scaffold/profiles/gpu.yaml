# For one large GPU. Laid over params.yaml; a key that ends in ! replaces or, if null, deletes.

ngrams:
  kn5-bpe: {tokenizer: bpe1024, smoothing: modified-kneser-ney, order: 5, hold_out: 0.02}

# Unlike networks make unlike errors, so a mixture gains most from several kinds.
networks:
  best!: null
  best-single:
    recipe: best
    tokenizer: bpe1024
    net:
      layers: 8
      width: 160
      mixers: [none, sliding]
      dropout: 0.05
      attention: {heads: 5}
      mlp: {ratio: 2}
    train: {hold_out: 0}
  plain-1: {recipe: best, tokenizer: bpe1024, train: {seed: 1}}
  recurrent-1: {recipe: best, tokenizer: bpe1024, net: {mixers: [recurrent, sliding]}}
  recurrent-2: {recipe: loose, tokenizer: bpe1024, net: {mixers: [recurrent]}, train: {seed: 2}}
  alibi-1:
    recipe: loose
    tokenizer: bpe1024
    net: {positions: alibi, mixers: [none, sliding, full, sliding]}
    train: {seed: 3, batch: 2, length: 4096}
  swiglu-1:
    recipe: best
    tokenizer: bpe1024
    net: {mlp: {activation: swiglu, ratio: 2}}
    train: {seed: 4}
  loose-1: {recipe: loose, tokenizer: bpe1024, train: {seed: 5}}
  loose-2: {recipe: loose, tokenizer: bpe1024, net: {conv: 0}, train: {seed: 6}}
  loose-3: {recipe: loose, tokenizer: bpe1024, net: {layers: 6, width: 144}, train: {seed: 7}}
  loose-4: {recipe: loose, tokenizer: bpe1024, net: {mlp: {activation: swiglu}}, train: {seed: 8}}

mixtures:
  pair-1: {members: [plain-1, loose-1]}
  pair-2: {members: [recurrent-1, loose-2]}
  pair-3: {members: [swiglu-1, recurrent-2]}
  pair-4: {members: [alibi-1, loose-3]}
  pair-5: {members: [loose-4, kn5-bpe]}
  four-1: {members: [pair-1, pair-2]}
  four-2: {members: [pair-3, pair-4]}
  eight: {members: [four-1, four-2]}
  best: {members: [eight, pair-5]}

recipes:
  fast:
    train: {batch: 64}
  best:
    net:
      width: 192
      context: 16384
      mixers: [none, sliding, sliding, sliding]
      norm: rms
      input_dropout: 0.1
      edge_dropout: 0.3
      attention: {heads: 3}
      mlp: {dropout: 0.2}
    train:
      steps: 4000
      passes: 37.5
      decay_taper: 0
      batch: 1
      length: 8192
      hold_out: 0.02
      evaluations: 4
      optimizer: {matrix_rate: 0.035, weight_decay: 0.35}
  # Less regularised: worse alone, but its errors average out.
  loose:
    net:
      family: transformer
      layers: 4
      width: 192
      context: 16384
      mixers: [none, sliding, sliding, sliding]
      positions: rope
      norm: rms
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      input_dropout: 0.08
      edge_dropout: 0.3
      counts: {order: 5, windows: [512, 8192]}
      attention: {heads: 3, window: 64, qk_norm: true}
      mlp: {activation: relu2, ratio: 3, dropout: 0.05}
    train:
      steps: 3000
      passes: 28
      taper: 0.08
      own_loss: 0.5
      batch: 1
      length: 8192
      hold_out: 0.02
      optimizer:
        kind: muon
        rate: 0.02
        matrix_rate: 0.04
        head_rate: 0.006
        betas: [0.8, 0.95]
        weight_decay: 0.28
      schedule: {kind: wsd, warmup: 0.01, decay: 0.9}

comparisons:
  records: {sides: [kn6-modified, char-medium, fast, best-single, best]}
