# A stage reruns when one of its params or deps changes. Deps list all the code that it imports:
# tests/pipeline/test_graph.py holds them to that.

# Empty defaults, so that any of these blocks can be deleted from params.yaml.
vars:
  - ngrams: {}
    networks: {}
    mixtures: {}
    sweeps: {}
    studies: {vocabulary: {}, orders: {}, position: {}, calibration: {}, routing: {}, collapse: {},
      angles: {}, extension: {}, needle: {}, rank: {}, decoding: {}}

stages:
  # First in the file, so DVC runs it first: a typo costs seconds, not a training run.
  validate:
    cmd: python -m stages.validate
    params: [params.yaml: ]
    deps: [stages/__init__.py, stages/validate.py, src/lmlab/validation.py, src/lmlab/core,
      src/lmlab/corpus, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets, src/lmlab/training,
      src/lmlab/inference, src/lmlab/scoring, src/lmlab/sampling, src/lmlab/analysis,
      src/lmlab/studies]

  corpus:
    cmd: python -m stages.corpus
    params: [corpus]
    deps: ["${corpus.path}", stages/__init__.py, stages/corpus.py, src/lmlab/core,
      src/lmlab/corpus]
    outs: [data/raw]

  split:
    cmd: python -m stages.split
    params: [split]
    deps: [data/raw, stages/__init__.py, stages/split.py, src/lmlab/core, src/lmlab/corpus]
    outs: [data/splits]

  tokenize:
    foreach: ${tokenizers}
    do:
      cmd: python -m stages.tokenize ${key}
      params: ["tokenizers.${key}"]
      deps: [data/splits, stages/__init__.py, stages/tokenize.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers]
      outs: ["data/tokenizers/${key}"]

  count:
    foreach: ${ngrams}
    do:
      cmd: python -m stages.count ${key}
      params: ["ngrams.${key}"]
      deps: ["data/tokenizers/${item.tokenizer}", stages/__init__.py, stages/count.py,
        src/lmlab/core, src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram]
      outs: ["data/models/${key}"]

  train:
    foreach: ${networks}
    do:
      cmd: python -m stages.train ${key}
      params: ["networks.${key}", "recipes.${item.recipe}", runtime]
      deps: ["data/tokenizers/${item.tokenizer}", stages/__init__.py, stages/train.py,
        src/lmlab/core, src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/nets,
        src/lmlab/training]
      outs: ["data/models/${key}", "data/training/${key}"]
      plots:
        - reports/curves/${key}.csv: {cache: false, x: step, y: train_bits}

  mix:
    foreach: ${mixtures}
    do:
      cmd: python -m stages.mix ${key}
      params: ["mixtures.${key}", runtime]
      deps: ["data/models/${item.members[0]}", "data/models/${item.members[1]}", data/splits,
        stages/__init__.py, stages/mix.py, src/lmlab/core, src/lmlab/corpus/parts.py,
        src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets, src/lmlab/inference,
        src/lmlab/scoring]
      outs: ["data/models/${key}"]

  score:
    foreach: ${models}
    do:
      cmd: python -m stages.score ${item}
      params: [runtime]
      deps: ["data/models/${item}", data/splits, stages/__init__.py, stages/score.py,
        src/lmlab/core, src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram,
        src/lmlab/nets, src/lmlab/inference, src/lmlab/scoring]
      outs: ["data/scores/${item}"]

  vocabulary:
    foreach: ${studies.vocabulary}
    do:
      cmd: python -m stages.study vocabulary ${key}
      params: ["studies.vocabulary.${key}", runtime]
      deps: [data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/studies/job.py,
        src/lmlab/studies/vocabulary.py]
      outs: ["data/studies/vocabulary/${key}"]

  orders:
    foreach: ${studies.orders}
    do:
      cmd: python -m stages.study orders ${key}
      params: ["studies.orders.${key}", runtime]
      deps: ["data/tokenizers/${key}", stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/scoring,
        src/lmlab/studies/job.py, src/lmlab/studies/orders.py]
      outs: ["data/studies/orders/${key}"]

  position:
    foreach: ${studies.position}
    do:
      cmd: python -m stages.study position ${key}
      params: ["studies.position.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/analysis/position.py,
        src/lmlab/studies/job.py, src/lmlab/studies/position.py, src/lmlab/studies/subject.py]
      outs: ["data/studies/position/${key}"]

  calibration:
    foreach: ${studies.calibration}
    do:
      cmd: python -m stages.study calibration ${key}
      params: ["studies.calibration.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/analysis/calibration.py,
        src/lmlab/studies/job.py, src/lmlab/studies/calibration.py, src/lmlab/studies/subject.py]
      outs: ["data/studies/calibration/${key}"]

  routing:
    foreach: ${studies.routing}
    do:
      cmd: python -m stages.study routing ${key}
      params: ["studies.routing.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/analysis/routing.py,
        src/lmlab/studies/job.py, src/lmlab/studies/routing.py, src/lmlab/studies/subject.py]
      outs: ["data/studies/routing/${key}"]

  collapse:
    foreach: ${studies.collapse}
    do:
      cmd: python -m stages.study collapse ${key}
      params: ["studies.collapse.${key}", runtime]
      deps: [stages/__init__.py, stages/study.py, src/lmlab/core, src/lmlab/nets,
        src/lmlab/training/optimizers.py, src/lmlab/studies/job.py, src/lmlab/studies/collapse.py]
      outs: ["data/studies/collapse/${key}"]

  angles:
    foreach: ${studies.angles}
    do:
      cmd: python -m stages.study angles ${key}
      params: ["studies.angles.${key}", runtime]
      deps: [stages/__init__.py, stages/study.py, src/lmlab/core, src/lmlab/nets,
        src/lmlab/inference/extension.py, src/lmlab/studies/job.py, src/lmlab/studies/angles.py]
      outs: ["data/studies/angles/${key}"]

  extension:
    foreach: ${studies.extension}
    do:
      cmd: python -m stages.study extension ${key}
      params: ["studies.extension.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/training, src/lmlab/analysis/position.py,
        src/lmlab/studies/job.py, src/lmlab/studies/extension.py, src/lmlab/studies/subject.py]
      outs: ["data/studies/extension/${key}"]

  needle:
    foreach: ${studies.needle}
    do:
      cmd: python -m stages.study needle ${key}
      params: ["studies.needle.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/studies/job.py,
        src/lmlab/studies/needle.py, src/lmlab/studies/subject.py]
      outs: ["data/studies/needle/${key}"]

  rank:
    foreach: ${studies.rank}
    do:
      cmd: python -m stages.study rank ${key}
      params: ["studies.rank.${key}", runtime]
      deps: ["data/models/${key}", data/splits, stages/__init__.py, stages/study.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/inference, src/lmlab/scoring, src/lmlab/studies/job.py, src/lmlab/studies/rank.py,
        src/lmlab/studies/subject.py]
      outs: ["data/studies/rank/${key}"]

  decoding:
    foreach: ${studies.decoding}
    do:
      cmd: python -m stages.study decoding ${key}
      params: ["studies.decoding.${key}", runtime]
      deps: ["data/models/${key}", data/splits, "data/training/${key}", stages/__init__.py,
        stages/study.py, src/lmlab/core, src/lmlab/corpus/parts.py, src/lmlab/tokenizers,
        src/lmlab/ngram, src/lmlab/nets, src/lmlab/inference, src/lmlab/sampling,
        src/lmlab/analysis/words.py, src/lmlab/studies/job.py, src/lmlab/studies/decoding.py,
        src/lmlab/studies/subject.py]
      outs: ["data/studies/decoding/${key}"]

  sweep:
    foreach: ${sweeps}
    do:
      cmd: python -m stages.sweep ${key}
      params: ["sweeps.${key}", "recipes.${item.recipe}", runtime]
      deps: [data/tokenizers, stages/__init__.py, stages/sweep.py, src/lmlab/core,
        src/lmlab/corpus/parts.py, src/lmlab/tokenizers, src/lmlab/nets, src/lmlab/training,
        src/lmlab/inference/network.py, src/lmlab/scoring,
        src/lmlab/studies/sweep.py]
      outs: ["data/sweeps/${key}"]

  results:
    cmd: python -m stages.results
    params: [params.yaml: ]
    deps: [data, stages/__init__.py, stages/results.py, src/lmlab/core, src/lmlab/corpus/parts.py,
      src/lmlab/tokenizers/chunks.py, src/lmlab/analysis, src/lmlab/reporting/results.py,
      src/lmlab/reporting/findings.py]
    metrics:
      - reports/metrics.json: {cache: false}
    outs:
      - reports/results.json: {cache: false}

  report:
    cmd: python -m stages.report
    deps: [reports/metrics.json, reports/results.json, claims.yaml, stages/__init__.py,
      stages/report.py, src/lmlab/core, src/lmlab/reporting]
    outs:
      - reports/README.md: {cache: false}
    plots:
      - reports/figures: {cache: false}
