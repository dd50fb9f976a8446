# Every setting of the pipeline; docs/params.md lists the keys. Use no YAML anchors here:
# `dvc exp run -S` silently misapplies them.

corpus:
  # For your own text, put it in `path` and set url and sha256 to null.
  path: text
  url: https://raw.githubusercontent.com/karpathy/char-rnn/370cbcd448eb7daf32f21a6be560b70e0b33c4e3/data/tinyshakespeare/input.txt
  sha256: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed
  valid: null  # a path inside `path`, or {url, sha256}; if null, it is split off
  test: null
  encoding: utf-8
  start: null
  end: null

split: {train_share: 0.9, max_valid: 2000000}

runtime: {threads: 1, device: auto, precision: auto}

tokenizers:
  char: {kind: char}
  bpe512: {kind: bpe, vocab_size: 512}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}
  bpe4096: {kind: bpe, vocab_size: 4096}
  gpt2-1024: {kind: bpe, vocab_size: 1024, min_count: 10, chunks: gpt2}  # llama.cpp reads this one
  all-words: {kind: word, vocab_size: 1048576, eos: false}

# The order of the report. `lmlab repro` adds and drops names as the blocks below define them.
models: [uniform, unigram, kn6, kn6-modified, char-small, char-medium, fast, best,
  no-counts, no-windows, no-conv, copying, dropout, no-input-dropout, no-dropout,
  dense, moe, unbalanced, bias-balanced, shared-expert, capacity,
  learned, sinusoidal, alibi, gqa, mla, sliding, hybrid, retriever, retriever-alibi,
  dense-char, window, lstm, kn6-held, window-kn,
  narrow, narrow-tied, mos, dense-512, dense-1024, dense-4096, overfitted, z-loss, early-stopping,
  w16-125, w16-250, w16-500, w16-1000, w32-125, w32-250, w32-500, w32-1000,
  w64-125, w64-250, w64-500, w64-1000, w112-1000]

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
    seeds: 3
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
      threads: 2
  fast: {recipe: fast, tokenizer: bpe1024, seeds: 3, train: {seed: 0, threads: 2}}
  best: {recipe: best, tokenizer: bpe1024, train: {threads: 2}}

  no-counts:
    recipe: fast
    tokenizer: bpe1024
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {counts: null}
  no-windows:
    recipe: fast
    tokenizer: bpe1024
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {counts: {windows: []}}
  no-conv:
    recipe: fast
    tokenizer: bpe1024
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {conv: 0}
  copying:
    recipe: fast
    tokenizer: bpe1024
    seeds: 3
    search: {train: {optimizer: {rate: [0.015, 0.04, 0.1]}}}
    net: {counts: null, bigrams: 32768, copying: {lengths: [1, 2, 3, 6]}}
    train: {batch: 1, length: 1024}

  dropout: {recipe: many-epochs, tokenizer: bpe1024}
  no-input-dropout: {recipe: many-epochs, tokenizer: bpe1024, net: {input_dropout: 0}}
  no-dropout: {recipe: many-epochs, tokenizer: bpe1024, net: {edge_dropout: 0, input_dropout: 0}}

  dense: {recipe: study, tokenizer: bpe1024, train: {seed: 0}}
  moe: {recipe: study, tokenizer: bpe1024, net: {moe: {experts: 8, top_k: 2}}, train: {seed: 0}}
  unbalanced: {recipe: study, tokenizer: bpe1024, net: {moe: {balance_loss: 0}}}
  bias-balanced: {recipe: study, tokenizer: bpe1024, net: {moe: {balance_loss: 0, bias_step: 0.01}}}
  shared-expert: {recipe: study, tokenizer: bpe1024, net: {moe: {shared: 1}}}
  capacity: {recipe: study, tokenizer: bpe1024, net: {moe: {capacity: 1.0}}}

  learned: {recipe: study, tokenizer: bpe1024, net: {positions: learned}}
  sinusoidal: {recipe: study, tokenizer: bpe1024, net: {positions: sinusoidal}}
  alibi:
    recipe: study
    tokenizer: bpe1024
    net: {positions: alibi, attention: {heads: 8, qk_norm: false}}

  gqa: {recipe: study, tokenizer: bpe1024, net: {attention: {kv_heads: 1}}}
  # With the cache of `gqa`. Half of each head turns; this base leaves it the fast pairs of `dense`.
  mla: {recipe: study, tokenizer: bpe1024, net: {attention: {latent: 48}, rope_base: 100}}
  sliding: {recipe: study, tokenizer: bpe1024, net: {mixers: [sliding, full], attention: {window: 16}}}
  hybrid: {recipe: study, tokenizer: bpe1024, net: {mixers: [recurrent, full]}}

  retriever: {recipe: retrieval, tokenizer: char}
  # ALiBi needs a steep slope to find the previous token, and two heads have none.
  retriever-alibi:
    recipe: retrieval
    tokenizer: char
    net: {positions: alibi, attention: {heads: 4, qk_norm: false}}

  window:
    recipe: early
    tokenizer: char
    net: {family: window, window: 8, width: 32, hidden: 370}
    train: {hold_out: 0.02}
  lstm:
    recipe: early
    tokenizer: char
    net: {family: lstm, width: 32, hidden: 150}
    train: {optimizer: {head_rate: 0.015}}

  narrow: {recipe: narrow, tokenizer: bpe512}
  narrow-tied: {recipe: narrow, tokenizer: bpe512, net: {tie: true}}
  mos: {recipe: narrow, tokenizer: bpe512, net: {softmaxes: 4}}

  dense-char: {recipe: study, tokenizer: char, seeds: 3}
  dense-512: {recipe: study, tokenizer: bpe512, seeds: 3}
  dense-1024: {recipe: study, tokenizer: bpe1024, seeds: 3}
  dense-4096: {recipe: study, tokenizer: bpe4096, seeds: 3}

  overfitted: {recipe: overfitting, tokenizer: char}
  z-loss: {recipe: overfitting, tokenizer: char, train: {z_loss: 0.001}}
  early-stopping:
    recipe: overfitting
    tokenizer: char
    train: {hold_out: 0.01, evaluations: 15, patience: 3}

  w16-125: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 125, passes: 0.125, taper: 0}}
  w16-250: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 250, passes: 0.25, taper: 0}}
  w16-500: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 500, passes: 0.5, taper: 0}}
  w16-1000: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 1000, passes: 0.99, taper: 0}}
  w32-125: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 125, passes: 0.125, taper: 0}}
  w32-250: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 250, passes: 0.25, taper: 0}}
  w32-500: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 500, passes: 0.5, taper: 0}}
  w32-1000: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 1000, passes: 0.99, taper: 0}}
  w64-125: {recipe: modern, tokenizer: char, net: {width: 64}, train: {steps: 125, passes: 0.125, taper: 0}}
  w64-250: {recipe: modern, tokenizer: char, net: {width: 64}, train: {steps: 250, passes: 0.25, taper: 0}}
  w64-500: {recipe: modern, tokenizer: char, net: {width: 64}, train: {steps: 500, passes: 0.5, taper: 0}}
  w64-1000: {recipe: modern, tokenizer: char, net: {width: 64}, train: {steps: 1000, passes: 0.99, taper: 0}}
  w112-1000: {recipe: modern, tokenizer: char, net: {width: 112}, train: {steps: 1000, passes: 0.99, taper: 0}}

# The weights are fitted on the slice of the training text that both members hold out.
mixtures:
  window-kn: {members: [window, kn6-held]}

# A recipe that `extends` another is laid over it.
# Of `steps` and `passes` (epochs), the smaller budget holds. `taper` adds epochs on a short text,
# or takes them away if it is negative. `decay_taper` adds weight decay there.
recipes:
  # Counted, not trained: for `lmlab train`, or to copy into `ngrams`. It has one sentence a line
  # and never expects an unknown word, so it suits KenLM and the filtering of a corpus.
  sentences:
    tokenizer: all-words
    smoothing: modified-kneser-ney
    order: 5
    per_line: true
    count_unknown: false
    max_tokens: 10000000  # training takes up to 0.43 GB for each million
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
      layers: 2
      width: 64
      context: 64
      positions: rope
      norm: rms
      bias: false
      init: zero
      embedding_std: 0.3
      attention: {heads: 2, qk_norm: true}
      mlp: {activation: relu2, ratio: 4}
    train:
      steps: 400
      passes: 1.7
      taper: 0.4
      batch: 16
      optimizer: {kind: muon, rate: 0.03, matrix_rate: 0.02, head_rate: 0.01, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
      evaluations: 4
      rollbacks: 2
  # Llama's shape, for `lmlab export` to Hugging Face's own class or to GGUF.
  llama:
    extends: modern
    tokenizer: gpt2-1024
    net:
      width: 128
      context: 256
      attention: {heads: 4, kv_heads: 2, qk_norm: false}
      mlp: {activation: swiglu, ratio: 3}
    train: {steps: 1200, passes: 3, taper: 0.2, batch: 8, optimizer: {head_rate: 0.006}}
  # `modern`, made ready for a verdict. Pairs of seeds stay closer in a short run, and with few
  # epochs a verdict is not on overfitting.
  study:
    extends: modern
    seeds: 4
    search: {train: {optimizer: {matrix_rate: [0.0125, 0.025, 0.05]}}}
    train: {steps: 200, taper: 0.15, evaluated_tokens: 16384}
  # Not searched, since a search would choose a rate too low to overfit.
  overfitting:
    extends: modern
    seeds: 3
    train: {max_tokens: 20000, steps: 300, passes: null, evaluated_tokens: 16384}
  # `modern`, on windows that teach its attention to copy.
  retrieval:
    extends: modern
    seeds: 3
    net: {context: 128}
    train:
      steps: 1200
      passes: null
      curriculum: {drill: 0.25, tiled: 0.25, planted: 0.6}
      evaluations: 0
      rollbacks: 0
  early:
    seeds: 3
    search: {train: {optimizer: {matrix_rate: [0.025, 0.05, 0.1]}}}
    net: {context: 64, init: zero, embedding_std: 1.0}
    train:
      steps: 200
      passes: 1.7
      taper: 0.15
      batch: 16
      optimizer: {kind: muon, rate: 0.03, head_rate: 0.003, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
      evaluations: 4
  narrow:
    seeds: 3
    search: {train: {optimizer: {rate: [0.05, 0.1, 0.2]}}}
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
      steps: 500
      passes: 2
      taper: 0.4
      batch: 32
      optimizer: {kind: muon, matrix_rate: 0.03, betas: [0.8, 0.95]}
      schedule: {kind: wsd, warmup: 0.02, decay: 0.8}
  fast:
    net:
      family: transformer
      layers: 1
      width: 64
      context: 16384
      mixers: [none]
      positions: none
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 4
      counts: {order: 5, windows: [512, 8192]}
      mlp: {activation: relu2, ratio: 2}
    train:
      steps: 8000
      passes: 0.67
      taper: 0.38
      decay_taper: 0.6
      batch: 16
      length: 64
      optimizer:
        kind: adamw
        rate: 0.04
        matrix_rate: 0.007
        head_rate: 0.012
        betas: [0.5, 0.99]
        weight_decay: 0.05
      schedule: {kind: wsd, warmup: 0.05, decay: 0.7}
  best:
    net:
      family: transformer
      layers: 4
      width: 128
      context: 65536
      mixers: [none, sliding, none, sliding]
      positions: rope
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      embedding_skip: true
      input_dropout: 0.07
      edge_dropout: 0.25
      counts: {order: 5, windows: [512, 8192], recency: [1024, 8192]}
      attention: {heads: 4, window: 64, qk_norm: true}
      mlp: {activation: relu2, ratio: 3}
    train:
      steps: 3800
      passes: 17
      taper: -0.22
      decay_taper: 1.3
      min_steps: 400
      batch: 4
      length: 512
      own_loss: 0.2
      spelling: 0.5
      average: 0.08
      optimizer:
        kind: muon
        rate: 0.02
        matrix_rate: 0.02
        head_rate: 0.0035
        betas: [0.8, 0.95]
        weight_decay: 0.045
      schedule: {kind: wsd, warmup: 0.01, decay: 0.9, floor: 0.25}
      evaluations: 2
  # On so little text that many epochs are cheap.
  many-epochs:
    seeds: 3
    search: {train: {optimizer: {matrix_rate: [0.025, 0.05, 0.1]}}}
    net:
      family: transformer
      layers: 2
      width: 64
      context: 4096
      mixers: [none, sliding]
      positions: rope
      bias: false
      init: zero
      embedding_std: 0.3
      conv: 3
      edge_dropout: 0.28
      input_dropout: 0.1
      copying: {lengths: [1, 2, 3, 4], matches: 4, key_size: 16}
      attention: {heads: 2, window: 64, qk_norm: true}
      mlp: {activation: relu2, ratio: 3}
    train:
      max_tokens: 20000
      passes: 16
      batch: 1
      length: 2048
      optimizer: {kind: muon, rate: 0.02, head_rate: 0.006, betas: [0.8, 0.95], weight_decay: 0.4}
      schedule: {kind: wsd, warmup: 0.01, decay: 0.9}

# Each entry is a stage, such as position@kn6. Delete what you do not need; a heading goes with
# its last entry.
studies:
  vocabulary:
    bpe: {sizes: [256, 384, 512, 656, 1024, 2048, 4096], show_merges: 400}
  orders:
    char: {highest: 8}
  position:
    kn6: {length: 128}
    char-medium: {length: 128}
    window: {length: 128}
    lstm: {length: 128}
    window-kn: {length: 128}
  calibration:
    char-medium: {block: 1024}
  routing:
    moe: {max_tokens: 131072}
  collapse:
    clusters: {weights: [0.0, 0.1, 1.0], seeds: 9, steps: 3000}
  angles:
    llama: {head_size: 128, base: 10000, trained: 4096, factor: 4, pairs: [0, 16, 32, 40, 48, 63]}
  extension:
    learned: {factors: [1, 2, 4, 8], max_tokens: 16384}
    sinusoidal: {factors: [1, 2, 4, 8], max_tokens: 16384}
    alibi: {factors: [1, 2, 4, 8], max_tokens: 16384}
    dense:
      factors: [1, 2, 4, 8]
      max_tokens: 16384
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
    dense-char:
      factors: [1, 2, 4]
      max_tokens: 16384
      methods:
        unchanged: {method: none}
        interpolation: {method: linear}
        yarn-short: {method: yarn, beta: 4}
    retriever:
      factors: [1, 2, 4, 8]
      methods:
        unchanged: {method: none}
        interpolation: {method: linear}
        ntk: {method: ntk}
        yarn: {method: yarn, beta: 4}
        window: {method: window}
      max_tokens: 16384
      needles: {trials: 12}
      tune_all: true
      tune:
        steps: 40
        batch: 4
        curriculum: {drill: 0, tiled: 0.25, planted: 0.6}
        optimizer: {rate: 1.0e-3, betas: [0.9, 0.95]}
        schedule: {kind: wsd, warmup: 0.1, decay: 0.5}
    retriever-alibi:
      factors: [1, 2, 4, 8]
      max_tokens: 16384
      needles: {trials: 12}
      tune_all: true
      tune:
        steps: 40
        batch: 4
        curriculum: {drill: 0, tiled: 0.25, planted: 0.6}
        optimizer: {rate: 1.0e-3, betas: [0.9, 0.95]}
        schedule: {kind: wsd, warmup: 0.1, decay: 0.5}
  needle:
    retriever:
      lengths: [128, 256, 512]
      extensions:
        unchanged: {method: none, factor: 4}
        yarn: {method: yarn, beta: 4, factor: 4}
    dense:
      lengths: [64, 128, 256]
      extensions: {plain: null, yarn: {method: yarn, beta: 4, factor: 4}}
    fast: {lengths: [64, 128, 256]}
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

# Each holds its sides against the first. `lmlab repro NAME` runs just one.
comparisons:
  reference:
    title: The reference transformers
    about: >-
      Plain transformers with published recipes, whose rates are left as published, beside
      Kneser-Ney.
    sides: [kn6, kn6-modified, char-small, char-medium]
  records:
    title: Counts as experts
    about: >-
      In fast and best, a gate shares probability between the network's softmax and n-gram counts
      of the training text and of the text read so far. Those counts come on top of the parameters
      shown, and they learn from the scored text, as a compressor or a cache model does.
    sides: [kn6-modified, char-medium, fast, best]
    analyses: []
  ablation:
    title: What each part of fast buys
    about: >-
      Each side leaves something out of fast and searches its rate again. The last replaces the
      counts with hashed bigram embeddings and with copying from the latest matches in the window.
    sides: [fast, no-counts, no-windows, no-conv, copying]
    analyses: [words]
    leaderboard: false
  regularisation:
    title: Dropout
    about: >-
      Dropout of whole input tokens, and of what enters and leaves the body, over many epochs of a
      short part of the text.
    sides: [dropout, no-input-dropout, no-dropout]
    analyses: []
    leaderboard: false
  experts:
    title: Mixture of experts
    about: >-
      A router sends each token to a few of several feed-forward layers, so parameters grow and the
      arithmetic does not.
    sides: [dense, moe]
  balancing:
    title: Keeping experts in use
    about: >-
      An expert that gets more tokens learns faster, and so gets more tokens still. The balancing
      loss of moe pushes back through the gradient; DeepSeek-V3's bias nudges the choice and leaves
      the gradient alone. The last two sides add to moe an expert that all tokens use, or a limit
      on each expert's tokens.
    sides: [unbalanced, moe, bias-balanced, shared-expert, capacity]
    analyses: [load]
    leaderboard: false
  positions:
    title: Positions
    about: >-
      Each way of marking positions, at the trained length. The baseline uses RoPE. ALiBi has eight
      small heads without QK-norm, since with two heads no slope is steep enough to pick out the
      previous token.
    sides: [dense, learned, sinusoidal, alibi]
    analyses: []
  attention:
    title: Cheaper attention
    about: >-
      Grouped-query attention shares keys and values among heads. Latent attention caches one small
      vector that they expand from. A sliding layer keeps only its last few positions, and a
      recurrent layer one vector.
    sides: [dense, gqa, mla, sliding, hybrid]
    analyses: [cache]
  early:
    title: Before transformers
    about: >-
      A window model puts the last few embeddings through one tanh layer; an LSTM carries a state
      along. The networks have about equal training FLOPs.
    sides: [dense-char, window, lstm, kn6-held, window-kn]
  budgets:
    title: What experts and learned positions are worth
    about: >-
      A verdict holds for one budget. Here each side is searched and trained again with twice the
      steps.
    sides: [dense, moe, learned]
    scale: [1, 2]
    analyses: []
  recurrence:
    title: What the LSTM is worth
    sides: [dense-char, lstm]
    scale: [1, 4]
    analyses: []
  output:
    title: The output layer
    about: >-
      A tied head reuses the embeddings. A mixture of softmaxes blends several distributions, each
      from its own tanh layer.
    sides: [narrow, narrow-tied, mos]
    analyses: []
  tokenizers:
    title: Tokenizers
    about: >-
      One architecture on characters and on BPE. Batches have equal numbers of tokens, so longer
      tokens also mean more text a step, and a larger head.
    sides: [dense-char, dense-512, dense-1024, dense-4096]
    analyses: [perplexity]
    leaderboard: false
  safeguards:
    title: The z-loss and early stopping
    about: >-
      The z-loss keeps logits small, and early stopping watches a slice held out of the training
      text. Here the text is so short that the run overfits.
    sides: [overfitted, z-loss, early-stopping]
    leaderboard: false
  scaling:
    title: Scaling laws
    sides: [w16-125, w16-250, w16-500, w16-1000, w32-125, w32-250, w32-500, w32-1000,
      w64-125, w64-250, w64-500, w64-1000, w112-1000]
    analyses: [scaling]
    leaderboard: false
