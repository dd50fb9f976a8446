# Every kind of stage in miniature. Laid over params.yaml; a key that ends in ! replaces its mapping.

tokenizers!:
  char: {kind: char}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}

ngrams!:
  uniform: {tokenizer: char, smoothing: uniform}
  unigram: {tokenizer: char, smoothing: add-one}
  kn6: {tokenizer: char, smoothing: kneser-ney, order: 6}
  kn6-held: {tokenizer: char, smoothing: modified-kneser-ney, order: 6, hold_out: 0.02}

networks!:
  char-small:
    recipe: reference
    tokenizer: char
    net: {layers: 2, width: 64, context: 64}
    train: {steps: 400, optimizer: {rate: 3.0e-3}, snapshots: [0.05]}
  dense: {recipe: modern, tokenizer: char, train: {seed: 0}}
  dense-1: {recipe: modern, tokenizer: char, train: {seed: 1}}
  moe: {recipe: modern, tokenizer: char, net: {moe: {experts: 4, top_k: 2}}}
  learned: {recipe: modern, tokenizer: char, net: {positions: learned}}
  window:
    recipe: early
    tokenizer: char
    net: {family: window, window: 8, width: 32, hidden: 256}
    train: {hold_out: 0.02}
  hybrid: {recipe: modern, tokenizer: char, net: {mixers: [recurrent, sliding], attention: {window: 8}}}
  mos: {recipe: narrow, tokenizer: bpe1024, net: {softmaxes: 2}}
  fast: {recipe: fast, tokenizer: bpe1024}
  best: {recipe: best, tokenizer: bpe1024}

recipes:
  modern:
    net: {layers: 2, width: 64, context: 32, attention: {heads: 2}}
    train: {steps: 250}
  early:
    net: {context: 32}
    train: {steps: 250}
  narrow:
    train: {steps: 100}
  best:
    net: {layers: 2, width: 64, context: 4096}
    train: {steps: 250, length: 2048}

studies!:
  vocabulary:
    bpe: {sizes: [256, 512, 1024, 2048]}
  orders:
    char: {highest: 6}
  position:
    kn6: {windows: 512, length: 64}
    char-small: {windows: 512}
  calibration:
    char-small: {block: 256}
  routing:
    moe: {max_tokens: 16384}
  collapse:
    clusters: {weights: [0.0, 0.1], seeds: 3, steps: 1000}
  angles:
    llama: {head_size: 128, base: 10000, trained: 4096, factor: 4, pairs: [0, 16, 32, 40, 48, 63]}
  extension:
    learned: {factors: [1, 2, 4], max_tokens: 8192}
    dense:
      factors: [1, 2, 4]
      max_tokens: 8192
      methods:
        unchanged: {method: none}
        interpolation: {method: linear}
        yarn-short: {method: yarn, beta: 2}
      tune: {steps: 20, batch: 4, optimizer: {rate: 5.0e-4}}
  needle:
    fast: {lengths: [64, 256], trials: 8}
  rank:
    mos: {contexts: 512}
  decoding:
    char-small:
      samples: 2
      tokens: 120
      samplers:
        greedy: {temperature: 0}
        beam: {beams: 3}
        plain: {temperature: 1}
        top-p: {top_p: 0.9}

sweeps!:
  ablation:
    recipe: fast
    tokenizer: bpe1024
    variants:
      all: {}
      no-copying: {net: {copying: null}}
      no-bigrams: {net: {bigrams: 0}}
  balancing:
    recipe: modern
    tokenizer: char
    net: {layers: 1, moe: {experts: 4, balance_loss: 0}}
    train: {steps: 100, evaluations: 0}
    variants:
      unbalanced: {}
      bias: {net: {moe: {bias_step: 0.005}}}
  tokenizers:
    recipe: modern
    tokenizer: char
    train: {steps: 100, evaluations: 0}
    variants:
      char: {}
      bpe1024: {tokenizer: bpe1024}
  scaling:
    recipe: modern
    tokenizer: char
    net: {layers: 1}
    train: {evaluations: 0}
    variants:
      w8-40: {net: {width: 8}, train: {steps: 40}}
      w8-160: {net: {width: 8}, train: {steps: 160}}
      w16-40: {net: {width: 16}, train: {steps: 40}}
      w16-80: {net: {width: 16}, train: {steps: 80}}
      w16-160: {net: {width: 16}, train: {steps: 160}}
      w32-40: {net: {width: 32}, train: {steps: 40}}
      w32-80: {net: {width: 32}, train: {steps: 80}}
      w32-160: {net: {width: 32}, train: {steps: 160}}
      w48-240: {net: {width: 48}, train: {steps: 240}}

comparisons!:
  reference: [kn6, char-small]
  experts: [dense, moe]
  positions: [dense, learned]
  early: [dense, window, kn6-held, window-kn]
  attention: [dense, hybrid]
  records: [char-small, fast, best]
