# GPT-2 and SmolLM beside two of our own. Laid over params.yaml; a key that ends in ! replaces its
# mapping. It needs the `pretrained` extra, and downloads 1.4 GB.

# Scoring costs these models far more than it costs ours, so the validation text is short.
split: {max_valid: 45000}

tokenizers!:
  char: {kind: char}
  bpe1024: {kind: bpe, vocab_size: 1024, min_count: 10}

ngrams!:
  kn6: {tokenizer: char, smoothing: kneser-ney, order: 6}

networks!:
  fast: {recipe: fast, tokenizer: bpe1024, seeds: 3}

pretrained:
  distilgpt2:
    model: hf:distilbert/distilgpt2
    revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa
  gpt2:
    model: hf:openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
  smollm:
    model: hf:HuggingFaceTB/SmolLM-135M
    revision: 1d461723eec654e65efdc40cf49301c89c0c92f4

fine_tuned:
  distilgpt2-tuned: {train: {init_from: distilgpt2, steps: 40, threads: 2}}

mixtures!: null

studies!:
  position:
    gpt2: {length: 128, max_tokens: 512}
    smollm: {length: 128, max_tokens: 512}
  calibration:
    fast: {block: 512}
    gpt2: {block: 512, max_tokens: 4096}
    smollm: {block: 512, max_tokens: 4096}
  extension:
    smollm:
      factors: [1, 2, 4]
      max_tokens: 8192
      methods:
        unchanged: {method: none}
        ntk: {method: ntk}
        yarn: {method: yarn}
  needle:
    smollm:
      trials: 4
      per_passage: 16
      extensions:
        trained: null
        unchanged: {method: none, factor: 4}
        ntk: {method: ntk, factor: 4}
        yarn: {method: yarn, factor: 4}

comparisons!:
  pretrained:
    title: Pretrained models
    about: >-
      GPT-2 and SmolLM have read billions of tokens of other text. The other two know the training
      part and nothing else.
    sides: [fast, kn6, gpt2, smollm]
    analyses: []
  fine-tuning:
    title: Fine-tuning
    about: DistilGPT-2 as it comes, and after a few steps on the training text.
    sides: [distilgpt2, distilgpt2-tuned]
    analyses: []
