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

tokenizers:
  char: {kind: char}
  bpe512: {kind: bpe, vocab_size: 512}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}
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
      taper: 0.44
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
  lstm:
    recipe: early
    tokenizer: char
    net: {family: lstm, width: 64, hidden: 380}
    train: {optimizer: {head_rate: 0.015}}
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
# `taper` adds passes on a short text.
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
      taper: 0.33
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
      embedding_std: 0.3
      attention: {heads: 4, qk_norm: true}
      mlp: {activation: relu2, ratio: 4}
    train:
      steps: 800
      passes: 1.7
      taper: 0.4
      batch: 16
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.02, head_rate: 0.01, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
      evaluations: 4
      rollbacks: 2
  early:
    net: {context: 128, init: zero, embedding_std: 1.0}
    train:
      steps: 800
      passes: 1.7
      taper: 0.4
      batch: 16
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.03, head_rate: 0.003, betas: [0.8, 0.95]}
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
      context: 8192
      mixers: [none]
      positions: none
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      bigrams: 32768
      copying: {lengths: [1, 2, 3, 6], matches: 2}
      mlp: {activation: relu2, ratio: 2}
    train:
      steps: 2000
      passes: 0.52
      taper: 0.42
      batch: 1
      length: 2048
      optimizer: {kind: adamw, rate: 0.04, matrix_rate: 0.01, head_rate: 0.012, betas: [0.5, 0.99]}
      schedule: {kind: wsd, warmup: 0.05, decay: 0.7}
  best:
    net:
      family: transformer
      layers: 4
      width: 128
      context: 16384
      mixers: [none, sliding, none, sliding]
      positions: rope
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      input_dropout: 0.1
      edge_dropout: 0.28
      copying: {lengths: [1, 2, 3, 4], matches: 4, key_size: 16}
      attention: {heads: 4, window: 64, qk_norm: true}
      mlp: {activation: relu2, ratio: 3}
    train:
      steps: 1800
      passes: 16.8
      taper: 0.08
      batch: 1
      length: 4096
      optimizer:
        kind: muon
        rate: 0.02
        matrix_rate: 0.02
        head_rate: 0.006
        betas: [0.8, 0.95]
        weight_decay: 0.4
      schedule: {kind: wsd, warmup: 0.01, decay: 0.9}
      evaluations: 8

# Each entry is a stage, such as position@kn6. Delete what you do not need; a heading goes with
# its last entry.
studies:
  vocabulary:
    bpe: {sizes: [256, 384, 512, 656, 1024, 2048, 4096], show_merges: 400}
  orders:
    char: {highest: 8}
  position:
    kn6: {windows: 4096}
    char-medium: {windows: 4096}
    window: {windows: 4096}
    lstm: {windows: 4096}
    window-kn: {windows: 4096}
  calibration:
    char-medium: {block: 1024}
  routing:
    moe: {max_tokens: 131072}
  collapse:
    clusters: {weights: [0.0, 0.1, 1.0], seeds: 9, steps: 3000}
  angles:
    llama: {head_size: 128, base: 10000, trained: 4096, factor: 4, pairs: [0, 16, 32, 40, 48, 63]}
  extension:
    learned: {factors: [1, 2, 4, 8]}
    sinusoidal: {factors: [1, 2, 4, 8]}
    alibi: {factors: [1, 2, 4, 8]}
    dense:
      factors: [1, 2, 4, 8]
      methods:
        unchanged: {method: none}
        interpolation: {method: linear}
        ntk: {method: ntk}
        yarn-llama: {method: yarn, beta: 32}
        yarn-short: {method: yarn, beta: 4}
      tune_factor: 4
      tune:
        steps: 100
        passes: 1
        batch: 4
        optimizer: {rate: 5.0e-4, betas: [0.9, 0.95]}
        schedule: {kind: wsd, warmup: 0.1, decay: 0.5}
  needle:
    dense:
      lengths: [64, 128, 256, 512]
      extensions: {plain: null, yarn: {method: yarn, beta: 4, factor: 4}}
    fast: {lengths: [64, 128, 256, 512]}
  rank:
    narrow: {contexts: 2048}
    mos: {contexts: 2048}
  decoding:
    char-medium:
      samples: 8
      tokens: 300
      temperatures: [0.5, 1.0, 1.5]
      samplers:
        greedy: {temperature: 0}
        beam: {beams: 4}
        cool: {temperature: 0.6}
        plain: {temperature: 1}
        hot: {temperature: 1.5}
        top-k: {top_k: 5}
        top-p: {top_p: 0.9}
        min-p: {min_p: 0.1}

# Each is a stage, such as sweep@ablation, that trains small variants of one network.
# The first variant is the baseline; those that differ only in their seed measure the noise.
sweeps:
  ablation:
    recipe: fast
    tokenizer: bpe1024
    variants:
      all: {}
      seed-1: {train: {seed: 1}}
      seed-2: {train: {seed: 2}}
      no-copying: {net: {copying: null}}
      no-bigrams: {net: {bigrams: 0}}
      no-conv: {net: {conv: 0}}
      none: {net: {copying: null, bigrams: 0, conv: 0}}
  # On a short text, where as many passes as `best` makes are cheap.
  dropout:
    recipe: best
    tokenizer: bpe1024
    max_tokens: 30000
    net: {layers: 2}
    train: {evaluations: 0}
    variants:
      all: {}
      seed-1: {train: {seed: 1}}
      seed-2: {train: {seed: 2}}
      no-input-dropout: {net: {input_dropout: 0}}
      no-dropout: {net: {input_dropout: 0, edge_dropout: 0}}
  balancing:
    recipe: modern
    tokenizer: char
    net: {layers: 2, width: 64, context: 64, attention: {heads: 2}, moe: {balance_loss: 0}}
    train: {steps: 300, evaluations: 0}
    variants:
      unbalanced: {}
      seed-1: {train: {seed: 1}}
      seed-2: {train: {seed: 2}}
      loss: {net: {moe: {balance_loss: 0.01}}}
      bias: {net: {moe: {bias_step: 0.002}}}
      shared: {net: {moe: {balance_loss: 0.01, shared: 1}}}
      capacity: {net: {moe: {balance_loss: 0.01, capacity: 1.0}}}
  tokenizers:
    recipe: modern
    tokenizer: char
    net: {layers: 2, width: 64, context: 64, attention: {heads: 2}}
    train: {steps: 600, evaluations: 0}
    variants:
      char: {}
      seed-1: {train: {seed: 1}}
      seed-2: {train: {seed: 2}}
      bpe512: {tokenizer: bpe512}
      bpe1024: {tokenizer: bpe1024}
      bpe4096: {tokenizer: bpe4096}
  # On a text so short that the run overfits.
  safeguards:
    recipe: modern
    tokenizer: char
    max_tokens: 20000
    net: {layers: 2, width: 64, context: 64, attention: {heads: 2}}
    train: {steps: 300, passes: null, evaluations: 0}
    variants:
      plain: {}
      seed-1: {train: {seed: 1}}
      seed-2: {train: {seed: 2}}
      z-loss: {train: {z_loss: 0.001}}
      early-stopping: {train: {hold_out: 0.05, evaluations: 15, patience: 3}}
  # The last variant is left out of the fit, and predicted.
  scaling:
    recipe: modern
    tokenizer: char
    net: {layers: 2, context: 64, attention: {heads: 2}}
    train: {taper: 0, evaluations: 0}
    variants:
      w16-125: {net: {width: 16}, train: {steps: 125, passes: 0.125}}
      w16-250: {net: {width: 16}, train: {steps: 250, passes: 0.25}}
      w16-500: {net: {width: 16}, train: {steps: 500, passes: 0.5}}
      w16-1000: {net: {width: 16}, train: {steps: 1000, passes: 0.99}}
      w32-125: {net: {width: 32}, train: {steps: 125, passes: 0.125}}
      w32-250: {net: {width: 32}, train: {steps: 250, passes: 0.25}}
      w32-500: {net: {width: 32}, train: {steps: 500, passes: 0.5}}
      w32-1000: {net: {width: 32}, train: {steps: 1000, passes: 0.99}}
      w64-125: {net: {width: 64}, train: {steps: 125, passes: 0.125}}
      w64-250: {net: {width: 64}, train: {steps: 250, passes: 0.25}}
      w64-500: {net: {width: 64}, train: {steps: 500, passes: 0.5}}
      w64-1000: {net: {width: 64}, train: {steps: 1000, passes: 0.99}}
      w112-1000: {net: {width: 112}, train: {steps: 1000, passes: 0.99}}

# Tables of the report, each holding models against the first in its list.
comparisons:
  reference: [kn6, kn6-modified, char-small, char-medium]
  experts: [dense, moe]
  positions: [dense, learned, sinusoidal, alibi]
  early: [dense, window, lstm, kn6-held, window-kn]
  attention: [dense, gqa, mla, sliding, hybrid]
  output: [narrow, narrow-tied, mos]
  records: [char-medium, fast, best]
