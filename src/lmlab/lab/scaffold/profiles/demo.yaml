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
  dense: {recipe: study, tokenizer: char, train: {seed: 0}}
  moe: {recipe: study, tokenizer: char, net: {moe: {experts: 4, top_k: 2}}}
  learned: {recipe: study, tokenizer: char, net: {positions: learned}}
  hybrid: {recipe: study, tokenizer: char, net: {mixers: [recurrent, sliding], attention: {window: 8}}}
  retriever: {recipe: retrieval, tokenizer: char}
  window:
    recipe: early
    tokenizer: char
    net: {family: window, window: 8, width: 32, hidden: 256}
    train: {hold_out: 0.02}
  mos: {recipe: narrow, tokenizer: bpe1024, seeds: 1, search: null, net: {softmaxes: 2}, train: {optimizer: {rate: 0.03}}}
  fast: {recipe: fast, tokenizer: bpe1024, seeds: 3}
  no-counts: {recipe: fast, tokenizer: bpe1024, seeds: 3, net: {counts: null}}
  best: {recipe: best, tokenizer: bpe1024}
  w8-40: {recipe: modern, tokenizer: char, net: {width: 8}, train: {steps: 40}}
  w8-160: {recipe: modern, tokenizer: char, net: {width: 8}, train: {steps: 160}}
  w16-40: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 40}}
  w16-80: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 80}}
  w16-160: {recipe: modern, tokenizer: char, net: {width: 16}, train: {steps: 160}}
  w32-40: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 40}}
  w32-80: {recipe: modern, tokenizer: char, net: {width: 32}, train: {steps: 80}}
  w48-240: {recipe: modern, tokenizer: char, net: {width: 48}, train: {steps: 240}}

recipes:
  many-epochs!: null
  llama!: null
  overfitting!: null
  modern:
    net: {layers: 1, context: 32}
    train: {evaluations: 0}
  study:
    seeds: 3
    search: {train: {optimizer: {matrix_rate: [0.015, 0.04, 0.1]}}}
    net: {layers: 2, width: 32}
    train: {steps: 150, evaluations: 4}
  retrieval:
    seeds: 1
    net: {layers: 2, context: 64}
    train: {steps: 700}
  early:
    search: {train: {optimizer: {matrix_rate: [0.015, 0.04, 0.1]}}}
    net: {context: 32}
    train: {steps: 150}
  narrow:
    train: {steps: 100}
  best:
    net: {layers: 2, width: 64, context: 4096}
    train: {steps: 150, min_steps: 150}

studies!:
  vocabulary:
    bpe: {sizes: [256, 512, 1024, 2048]}
  orders:
    char: {highest: 6}
  position:
    kn6: {length: 64, max_tokens: 8192}
    char-small: {length: 64, max_tokens: 8192}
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
    retriever:
      factors: [1, 2, 4]
      max_tokens: 8192
      needles: {trials: 6}
      methods:
        unchanged: {method: none}
        yarn: {method: yarn, beta: 2}
        window: {method: window}
      tune: {steps: 10, batch: 4, curriculum: {drill: 0}}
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

comparisons:
  reference: {sides: [kn6, char-small]}
  records: {sides: [kn6, fast, best], analyses: [perplexity]}
  ablation: {about: The side leaves the counts out of fast., sides: [fast, no-counts]}
  regularisation!: null
  experts: {analyses: [curves, load]}
  balancing!: null
  positions: {sides: [dense, learned]}
  attention:
    about: A sliding layer keeps only its last few positions, and a recurrent layer one vector.
    sides: [dense, hybrid]
  early:
    about: A window model puts the last few embeddings through one tanh layer.
    sides: [dense, window, kn6-held, window-kn]
  budgets: {title: What learned positions are worth, about: null, sides: [dense, learned], scale: [0.5, 1]}
  recurrence!: null
  output!: null
  tokenizers!: null
  safeguards!: null
  scaling: {sides: [w8-40, w8-160, w16-40, w16-80, w16-160, w32-40, w32-80, w48-240]}
