# Every setting of the pipeline; docs/params.md lists the keys. Use no YAML anchors here:
# `dvc exp run -S` silently misapplies them.

corpus:
  # For your own text, put it in `path` and set url and sha256 to null.
  path: text
  url: https://raw.githubusercontent.com/karpathy/char-rnn/370cbcd448eb7daf32f21a6be560b70e0b33c4e3/data/tinyshakespeare/input.txt
  sha256: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed
  encoding: utf-8
  start: null
  end: null

split: {train_share: 0.9, max_valid: 2000000}

runtime: {threads: 2, device: auto, precision: auto}

distributed: {processes: 1, machines: 1}

tokenizers:
  char: {kind: char}
  bpe512: {kind: bpe, vocab_size: 512}
  bpe1024: {kind: bpe, vocab_size: 1024}
  bpe4096: {kind: bpe, vocab_size: 4096}

# What gets scored: every name under ngrams, networks and mixtures.
models: [uniform, unigram, kn6, kn6-modified, char-small, char-medium,
  dense, dense-1, dense-2, moe, moe-1, moe-2, learned, sinusoidal, alibi,
  window, lstm, gqa, mla, sliding, hybrid, narrow, narrow-tied, mos,
  fast, fast-1, fast-2, kn6-held, window-kn, best]

ngrams:
  uniform: {tokenizer: char, smoothing: uniform}
  unigram: {tokenizer: char, smoothing: add-one}
  kn6: {tokenizer: char, smoothing: kneser-ney, order: 6}
  kn6-modified: {tokenizer: char, smoothing: modified-kneser-ney, order: 6}
  kn6-held: {tokenizer: char, smoothing: modified-kneser-ney, order: 6, hold_out: 0.02}

# A network is a recipe with its own values laid over it.
networks:
  char-small:
    recipe: reference
    tokenizer: char
    net: {layers: 2, width: 64, context: 64}
    train: {steps: 1500, optimizer: {rate: 3.0e-3}}
  char-medium:
    recipe: reference
    tokenizer: char
    net: {layers: 4, width: 128, context: 128}
    train:
      steps: 4000
      optimizer: {rate: 2.0e-3, betas: [0.9, 0.95]}
      clip: 1.0
      evaluations: 16
      snapshots: [0.005, 0.05, 0.25]
  dense: {recipe: modern, tokenizer: char, train: {seed: 0}}
  dense-1: {recipe: modern, tokenizer: char, train: {seed: 1}}
  dense-2: {recipe: modern, tokenizer: char, train: {seed: 2}}
  moe: {recipe: modern, tokenizer: char, net: {moe: {experts: 8, top_k: 2}}, train: {seed: 0}}
  moe-1: {recipe: modern, tokenizer: char, net: {moe: {experts: 8, top_k: 2}}, train: {seed: 1}}
  moe-2: {recipe: modern, tokenizer: char, net: {moe: {experts: 8, top_k: 2}}, train: {seed: 2}}
  learned: {recipe: modern, tokenizer: char, net: {positions: learned}}
  sinusoidal: {recipe: modern, tokenizer: char, net: {positions: sinusoidal}}
  alibi: {recipe: modern, tokenizer: char, net: {positions: alibi}}
  window:
    recipe: early
    tokenizer: char
    net: {family: window, window: 8, width: 64, hidden: 1200}
    train: {hold_out: 0.02}
  lstm: {recipe: early, tokenizer: char, net: {family: lstm, width: 64, hidden: 380}}
  gqa: {recipe: modern, tokenizer: char, net: {attention: {kv_heads: 1}}}
  mla: {recipe: modern, tokenizer: char, net: {attention: {latent: 32}}}
  sliding:
    recipe: modern
    tokenizer: char
    net: {mixers: [sliding, sliding, full], attention: {window: 16}}
  hybrid: {recipe: modern, tokenizer: char, net: {mixers: [recurrent, recurrent, full]}}
  narrow: {recipe: narrow, tokenizer: bpe512}
  narrow-tied: {recipe: narrow, tokenizer: bpe512, net: {tie: true}}
  mos: {recipe: narrow, tokenizer: bpe512, net: {softmaxes: 4}}
  fast: {recipe: fast, tokenizer: bpe1024, train: {seed: 0}}
  fast-1: {recipe: fast, tokenizer: bpe1024, train: {seed: 1}}
  fast-2: {recipe: fast, tokenizer: bpe1024, train: {seed: 2}}
  best: {recipe: best, tokenizer: bpe1024}

# The weights are fitted on the slice of the training text that both members hold out.
mixtures:
  window-kn: {members: [window, kn6-held]}

# Of `steps` and `passes` over the text, the smaller budget holds.
recipes:
  reference:
    net:
      family: transformer
      positions: learned
      norm: layer
      bias: true
      tie: true
      attention: {heads: 4}
      mlp: {activation: gelu, ratio: 4}
    train:
      passes: 17
      taper: 0.2
      batch: 32
      windows: random
      optimizer: {kind: adamw, weight_decay: 0.1}
      schedule: {kind: one-cycle, warmup: 0.05}
      evaluations: 8
  modern:
    net:
      family: transformer
      layers: 3
      width: 128
      context: 128
      positions: rope
      norm: rms
      bias: false
      init: zero
      embedding_std: 1.0
      attention: {heads: 4, qk_norm: true}
      mlp: {activation: relu2, ratio: 4}
    train:
      steps: 1000
      passes: 2.1
      taper: 0.4
      batch: 16
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.02, head_rate: 0.01, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
      evaluations: 4
      rollbacks: 2
  early:
    net: {context: 128, init: zero, embedding_std: 1.0}
    train:
      steps: 1000
      passes: 2.1
      taper: 0.4
      batch: 16
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.02, head_rate: 0.003, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
      evaluations: 4
  narrow:
    net:
      family: transformer
      layers: 2
      width: 24
      context: 32
      positions: rope
      embedding_std: 0.1
      attention: {heads: 2}
      mlp: {ratio: 16}
    train:
      steps: 800
      passes: 2
      taper: 0.4
      batch: 32
      optimizer: {kind: muon, rate: 0.02, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
  fast:
    net:
      family: transformer
      layers: 1
      width: 96
      context: 2048
      mixers: [none]
      positions: alibi
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      bigrams: 16384
      copying: {lengths: [1, 2, 3], matches: 3}
      mlp: {activation: relu2, ratio: 2}
    train:
      steps: 2000
      passes: 0.55
      taper: 0.35
      batch: 1
      optimizer: {kind: adamw, rate: 0.08, matrix_rate: 0.01, head_rate: 0.012, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.05, decay: 0.7}
  best:
    net:
      family: transformer
      layers: 4
      width: 128
      context: 4096
      mixers: [none, sliding, none, sliding]
      positions: rope
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      input_dropout: 0.08
      edge_dropout: 0.15
      copying: {lengths: [1, 2, 3, 4], matches: 4, key_size: 16}
      attention: {heads: 4, window: 64, qk_norm: true}
      mlp: {activation: relu2, ratio: 3}
    train:
      steps: 1800
      passes: 18
      batch: 1
      optimizer:
        kind: muon
        rate: 0.02
        matrix_rate: 0.02
        head_rate: 0.006
        betas: [0.8, 0.95]
        weight_decay: 0.4
      schedule: {kind: wsd, warmup: 0.01, decay: 0.9}
      evaluations: 8
