# What the results must show; `lmlab check` fails otherwise. docs/claims.md describes the forms.
# A "Reference" value was set before lmlab measured it, and confirmed by an independent, plain
# implementation, whose own figure is the "rerun". "Finding" marks what this lab's studies show.

corpora:
  shakespeare: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed

claims:
  # Any text
  - name: Counting beats a uniform guess
    ascending: [models.kn6.bpc, models.unigram.bpc, models.uniform.bpc]
    source: Finding
  - name: fast beats the unigram
    ascending: [models.fast.bpc, models.unigram.bpc]
    source: Finding

  # The corpus and its tokens
  - name: Training characters
    metric: corpus.train_characters
    value: 1003854
    source: Rerun
    corpus: shakespeare
  - name: Validation characters
    metric: corpus.valid_characters
    value: 111540
    source: Rerun
    corpus: shakespeare
  - name: Distinct characters
    metric: corpus.distinct_characters
    value: 65
    source: Rerun
    corpus: shakespeare
  - name: First twelve BPE merges
    metric: studies.vocabulary.bpe.first
    value: [" t", he, " a", ou, " s", " m", in, " w", re, ha, " the", nd]
    source: Rerun
    corpus: shakespeare
  - name: Last six of 400 merges
    metric: studies.vocabulary.bpe.last
    value: [" brother", UE, INC, Thou, " how", oy]
    source: Rerun
    corpus: shakespeare
  - name: Validation tokens after 400 merges
    metric: studies.vocabulary.bpe.sizes.656.tokens
    value: 54224
    source: Rerun
    corpus: shakespeare

  # Kneser-Ney
  - name: Plain 6-gram
    metric: models.kn6.bpc
    value: 2.248
    tolerance: 0.002
    source: Reference 2.25; rerun 2.2478
    corpus: shakespeare
  - name: Plain 6-gram in windows of 128
    metric: models.kn6.bpc_windows
    value: 2.281
    tolerance: 0.004
    source: Reference 2.28; rerun 2.2810
    corpus: shakespeare
  - name: Its discounts, orders 1 to 6
    metric: models.kn6.discounts.once
    value: [0.6, 0.363, 0.493, 0.581, 0.655, 0.649]
    tolerance: 0.001
    source: Rerun
    corpus: shakespeare
  - name: Plain 3-gram
    metric: studies.orders.char.plain.3
    value: 2.95
    tolerance: 0.002
    source: Rerun
    corpus: shakespeare
  - name: Plain 5-gram
    metric: studies.orders.char.plain.5
    value: 2.278
    tolerance: 0.002
    source: Rerun
    corpus: shakespeare
  - name: Plain 7-gram
    metric: studies.orders.char.plain.7
    value: 2.258
    tolerance: 0.002
    source: Rerun
    corpus: shakespeare
  - name: Plain 8-gram
    metric: studies.orders.char.plain.8
    value: 2.271
    tolerance: 0.002
    source: Rerun
    corpus: shakespeare
  - name: Modified 6-gram
    metric: models.kn6-modified.bpc
    value: 2.197
    tolerance: 0.003
    source: KenLM 2.1968
    corpus: shakespeare

  # The reference transformers
  - name: char-small's parameters
    metric: models.char-small.size.parameters
    value: 108352
    source: Reference
    corpus: shakespeare
  - name: char-small in windows
    metric: models.char-small.bpc_windows
    value: 2.63
    tolerance: 0.07
    source: Reference
    corpus: shakespeare
  - name: char-medium's parameters
    metric: models.char-medium.size.parameters
    value: 818048
    source: Reference
    corpus: shakespeare
  - name: char-medium in windows
    metric: models.char-medium.bpc_windows
    value: 2.19
    tolerance: 0.045
    source: Reference
    corpus: shakespeare
  - name: Its first loss, in nats
    metric: models.char-medium.training.first_loss
    value: 4.174
    tolerance: 0.15
    source: Reference, near ln 65
    corpus: shakespeare
  - name: Its last training loss is no higher than the reference
    metric: models.char-medium.training.last_bits
    max: 1.75
    source: Reference 1.75, rerun 1.753. Ours is about 0.06 lower; see docs/claims.md
    corpus: shakespeare
  - name: The step by which it has passed the 6-gram, seen every 250
    metric: comparisons.reference.against.char-medium.ahead_by_step
    value: 2100
    tolerance: 500
    source: Reference, near 2,100
    corpus: shakespeare
  - name: Its loss after 1 character
    metric: studies.position.char-medium.bits.1
    value: 3.56
    tolerance: 0.08
    source: Reference
    corpus: shakespeare
  - name: Its loss after 8 characters
    metric: studies.position.char-medium.bits.8
    value: 2.22
    tolerance: 0.08
    source: Reference
    corpus: shakespeare
  - name: Its loss after 65 to 128
    metric: studies.position.char-medium.bits.65-128
    value: 2.17
    tolerance: 0.045
    source: Reference
    corpus: shakespeare
  - name: The 6-gram is worse after 3 characters
    ascending: [studies.position.char-medium.bits.3, studies.position.kn6.bits.3]
    source: Reference
    corpus: shakespeare
  - name: Its top prediction's confidence
    metric: studies.calibration.char-medium.before.confidence
    value: 0.595
    tolerance: 0.015
    source: Reference
    corpus: shakespeare
  - name: Its top prediction's accuracy
    metric: studies.calibration.char-medium.before.accuracy
    value: 0.555
    tolerance: 0.015
    source: Reference
    corpus: shakespeare
  - name: Its mean prediction in each bin
    metric: studies.calibration.char-medium.predicted
    value: [0.0, 0.025, 0.07, 0.139, 0.244, 0.387, 0.596, 0.805, 0.968]
    tolerance: 0.02
    source: Reference
    corpus: shakespeare
  - name: Its observed frequency in each bin
    metric: studies.calibration.char-medium.observed
    value: [0.001, 0.029, 0.074, 0.138, 0.225, 0.346, 0.541, 0.747, 0.932]
    tolerance: 0.02
    source: Reference
    corpus: shakespeare

  # Records, and the other rows of the README's table
  - name: fast in windows, mean of three seeds
    metric: seeds.fast.bpc_windows.mean
    max: 2.118
    source: nanoGPT's 2.120, rerun as 2.118
    corpus: shakespeare
  - name: fast passes zpaq
    metric: models.fast.bpc
    max: 1.85
    source: This project's target; zpaq has 1.863
    corpus: shakespeare
  - name: best passes paq8px
    metric: models.best.bpc
    max: 1.71
    source: This project's target; paq8px has 1.724
    corpus: shakespeare
  - name: dense, mean of four seeds
    metric: models.dense.bpc
    value: 2.49
    tolerance: 0.02
    source: Finding
    corpus: shakespeare
  - name: moe, mean of four seeds
    metric: models.moe.bpc
    value: 2.48
    tolerance: 0.02
    source: Finding
    corpus: shakespeare
  - name: lstm, mean of three seeds
    metric: models.lstm.bpc
    value: 2.65
    tolerance: 0.04
    source: Finding
    corpus: shakespeare
  - name: The unigram
    metric: models.unigram.bpc
    value: 4.829
    tolerance: 0.001
    source: Finding
    corpus: shakespeare

  # Experts
  - name: With twice the steps, moe is better than dense, beyond the noise of text and seeds
    metric: comparisons.budgets.against.moe.verdict
    value: better
    source: Finding
    corpus: shakespeare
  - name: moe beats dense, in the mean of four seeds
    ascending: [seeds.moe.bpc.mean, seeds.dense.bpc.mean]
    source: Finding
    corpus: shakespeare
  - name: Without balancing, seeds with a starved expert
    metric: studies.collapse.clusters.weights.0.starved
    min: 9
    source: Rerun, nine of nine
    corpus: shakespeare
  - name: Without balancing, the mean error
    metric: studies.collapse.clusters.weights.0.mean_error
    value: 0.25
    tolerance: 0.1
    source: Reference 0.226 for one seed; rerun 0.25 over nine
    corpus: shakespeare
  - name: A weight of 0.1 lowers the mean error
    ascending: [studies.collapse.clusters.weights.1.mean_error,
      studies.collapse.clusters.weights.0.mean_error]
    source: Rerun, 0.075 against 0.25
    corpus: shakespeare
  - name: A weight of 1 gives a balance term of 1
    metric: studies.collapse.clusters.weights.2.mean_balance
    value: 1.0
    tolerance: 0.02
    source: Reference
    corpus: shakespeare

  # RoPE's angles, for a head size of 128 and a context of 4,096
  - name: Pairs that complete a turn
    metric: studies.angles.llama.complete
    value: 46
    source: Reference
  - name: Wavelengths
    metric: studies.angles.llama.table.wavelength
    value: [6, 63, 628, 1987, 6283, 54410]
    tolerance: 0.5
    source: Reference
  - name: Turns seen
    metric: studies.angles.llama.table.seen
    value: [651.899, 65.19, 6.519, 2.061, 0.652, 0.075]
    tolerance: 0.0006
    source: Reference
  - name: Turns at 4×, unchanged
    metric: studies.angles.llama.table.none
    value: [2607.595, 260.759, 26.076, 8.246, 2.608, 0.301]
    tolerance: 0.0006
    source: Reference
  - name: Turns at 4×, interpolated
    metric: studies.angles.llama.table.linear
    value: [651.899, 65.19, 6.519, 2.061, 0.652, 0.075]
    tolerance: 0.0006
    source: Reference
  - name: Turns at 4×, NTK-aware
    metric: studies.angles.llama.table.ntk
    value: [2607.595, 183.373, 12.895, 3.42, 0.907, 0.075]
    tolerance: 0.0006
    source: Reference
  - name: NTK step ratio
    metric: studies.angles.llama.table.ntk_ratio
    value: [1.0, 0.7, 0.49, 0.41, 0.35, 0.25]
    tolerance: 0.005
    source: Reference

  # Longer contexts
  - name: Unchanged RoPE decays with length
    ascending: [studies.extension.dense.at_once.unchanged.1.bpc,
      studies.extension.dense.at_once.unchanged.2.bpc,
      studies.extension.dense.at_once.unchanged.4.bpc,
      studies.extension.dense.at_once.unchanged.8.bpc]
    source: Finding
    corpus: shakespeare
  - name: On characters at 4×, YaRN suited to our length beats unchanged RoPE, which beats interpolation
    ascending: [studies.extension.dense-char.at_once.yarn-short.4.bpc,
      studies.extension.dense-char.at_once.unchanged.4.bpc,
      studies.extension.dense-char.at_once.interpolation.4.bpc]
    source: Finding
    corpus: shakespeare
  - name: Fine-tuning helps YaRN
    ascending: [studies.extension.dense.tuned.yarn-short.bpc,
      studies.extension.dense.at_once.yarn-short.4.bpc]
    source: Finding
    corpus: shakespeare
  - name: ALiBi gains from 8 times the length
    ascending: [studies.extension.alibi.at_once.unchanged.8.bpc,
      studies.extension.alibi.at_once.unchanged.1.bpc]
    source: Finding
    corpus: shakespeare
  - name: Counts find a needle that plain attention misses
    ascending: [studies.needle.dense.variants.plain.mean_saved,
      studies.needle.fast.variants.plain.mean_saved]
    source: Finding
    corpus: shakespeare
  - name: The retriever saves at least half of a needle's bits within its trained length
    metric: studies.extension.retriever.at_once.unchanged.1.needle.share
    min: 0.5
    source: Finding
    corpus: shakespeare
  - name: At 4×, with no fine-tuning, YaRN still saves half of them
    metric: studies.extension.retriever.at_once.yarn.4.needle.share
    min: 0.5
    source: Finding
    corpus: shakespeare
  - name: At 4×, unchanged RoPE saves less than a fifth
    metric: studies.extension.retriever.at_once.unchanged.4.needle.share
    max: 0.2
    source: Finding
    corpus: shakespeare
  - name: At 8×, a window has a lower loss than YaRN
    ascending: [studies.extension.retriever.at_once.window.8.bpc,
      studies.extension.retriever.at_once.yarn.8.bpc]
    source: Finding
    corpus: shakespeare
  - name: Yet it retrieves less, since it never reads the far context
    ascending: [studies.extension.retriever.at_once.window.8.needle.share,
      studies.extension.retriever.at_once.yarn.8.needle.share]
    source: Finding
    corpus: shakespeare

  # Other architectures
  - name: Latent attention costs less than 0.025 bits a character
    metric: comparisons.attention.against.mla.high
    max: 0.025
    source: Finding
    corpus: shakespeare
  - name: ALiBi is better than RoPE at this budget
    metric: comparisons.positions.against.alibi.verdict
    value: better
    source: Finding
    corpus: shakespeare
  - name: A recurrent layer is better than a second attention layer at this budget
    metric: comparisons.attention.against.hybrid.verdict
    value: better
    source: Finding
    corpus: shakespeare
  - name: The transformer needs about twice the LSTM's FLOPs to match it
    metric: comparisons.recurrence.against.lstm.multiplier
    value: 1.9
    tolerance: 0.5
    source: Finding
    corpus: shakespeare
  - name: RoPE matches learned positions with about 0.7 of their FLOPs
    metric: comparisons.budgets.against.learned.multiplier
    value: 0.69
    tolerance: 0.08
    source: Finding
    corpus: shakespeare
  - name: The comparison of learned positions could detect 0.025
    metric: comparisons.positions.against.learned.detectable
    max: 0.025
    source: This project's target
    corpus: shakespeare
  - name: The comparison of experts could detect 0.025
    metric: comparisons.experts.against.moe.detectable
    max: 0.025
    source: This project's target
    corpus: shakespeare
  - name: One softmax keeps to the rank bound
    metric: studies.rank.narrow.rank
    max: 25
    source: Yang et al. (2018)
    corpus: shakespeare
  - name: A mixture of softmaxes escapes it
    metric: studies.rank.mos.rank
    min: 26
    source: Yang et al. (2018)
    corpus: shakespeare
  - name: The window model gains from Kneser-Ney
    ascending: [models.window-kn.bpc, models.window.bpc]
    source: Bengio et al. (2003)
    corpus: shakespeare
