# A stage reruns when one of its params or deps changes. Deps list the code that it imports, less
# lmlab/lab, which changes no result: tests/pipeline/test_graph.py holds them to that.

vars:
  # Short names for the deps that many stages have.
  - shared_deps:
      - &pins reports/pins/models.txt
      - &core src/lmlab/core
      - &corpus src/lmlab/corpus
      - &tokenizers src/lmlab/tokenizers
      - &ngram src/lmlab/ngram
      - &nets src/lmlab/nets
      - &training src/lmlab/training
      - &models src/lmlab/models
      - &scoring src/lmlab/scoring
      - &comparisons src/lmlab/comparisons
      - &subject src/lmlab/studies/subject.py
  # Empty defaults, so that any of these blocks can be deleted from params.yaml.
  - recipes: {}
    ngrams: {}
    networks: {}
    pretrained: {}
    fine_tuned: {}
    mixtures: {}
    studies: {vocabulary: {}, orders: {}, position: {}, calibration: {}, routing: {}, collapse: {},
      angles: {}, extension: {}, needle: {}, rank: {}, decoding: {}}

stages:
  # First in the file, so DVC runs it first: a typo costs seconds, not a training run.
  validate:
    cmd: python -m stages.validate
    params: [params.yaml: ]
    deps: [stages/validate.py, src/lmlab/lab/validation.py]
    outs:
      # Neither git nor the cache has it, so an experiment's copy of the lab is always checked.
      - .validated: {cache: false}

  # The pins of the libraries that can change a result. Other pins rerun nothing further.
  pins:
    cmd: python -m stages.pins
    deps: [constraints.txt, stages/pins.py, *core]
    outs:
      - reports/pins: {cache: false}
      - reports/records/pins.json: {cache: false}

  corpus:
    cmd: python -m stages.corpus
    params: [corpus]
    deps: ["${corpus.path}", stages/corpus.py, *core, *corpus]
    outs:
      # DVC would empty the folder first, with any text of the user's that was put there.
      - data/raw: {persist: true}
      - data/records/corpus.json

  split:
    cmd: python -m stages.split
    params: [split]
    deps: [data/raw, stages/split.py, *core, *corpus]
    outs: [data/splits, data/records/split.json]

  tokenize:
    foreach: ${tokenizers}
    do:
      cmd: python -m stages.tokenize ${key}
      params: ["tokenizers.${key}"]
      deps: [data/splits, *pins, stages/tokenize.py, *core, *tokenizers]
      outs: ["data/tokenizers/${key}", "data/records/tokenize-${key}.json"]

  count:
    foreach: ${ngrams}
    do:
      cmd: python -m stages.count ${key}
      params: ["ngrams.${key}"]
      deps: ["data/tokenizers/${item.tokenizer}", *pins, stages/count.py, *core, *tokenizers, *ngram]
      outs: ["data/models/${key}"]

  # A network's deps cannot name the recipes that its own extends, nor the files of its idea.
  entries:
    cmd: python -m stages.entries
    params: [params.yaml: ]
    deps: [stages/entries.py, *core]
    outs:
      - data/entries
      - .ideas: {cache: false}

  train:
    foreach: ${networks}
    do:
      cmd: python -m stages.train ${key}
      params: ["networks.${key}", "recipes.${item.recipe}", runtime]
      deps: ["data/tokenizers/${item.tokenizer}", "data/entries/${key}.json", *pins,
        stages/train.py, *core, *tokenizers, *nets, *training]
      outs: ["data/models/${key}", "data/training/${key}"]
      plots:
        - reports/curves/${key}.csv: {cache: false, x: step, y: train_bits}

  fetch:
    foreach: ${pretrained}
    do:
      cmd: python -m stages.fetch ${key}
      params: ["pretrained.${key}"]
      deps: [stages/fetch.py, *core, *tokenizers, *nets, src/lmlab/models/pretrained,
        src/lmlab/export/names.py]
      outs: ["data/models/${key}"]

  # A block of its own, since a dep cannot be optional.
  tune:
    foreach: ${fine_tuned}
    do:
      cmd: python -m stages.train ${key} fine_tuned
      params: ["fine_tuned.${key}", runtime]
      deps: ["data/models/${item.train.init_from}", data/splits, *pins,
        stages/train.py, *core, *tokenizers, *nets, *training]
      outs: ["data/models/${key}", "data/training/${key}"]
      plots:
        - reports/curves/${key}.csv: {cache: false, x: step, y: train_bits}

  mix:
    foreach: ${mixtures}
    do:
      cmd: python -m stages.mix ${key}
      params: ["mixtures.${key}", runtime]
      deps: ["data/models/${item.members[0]}", "data/models/${item.members[1]}", data/splits, *pins,
        stages/mix.py, *core, *tokenizers, *ngram, *nets, *models, *scoring]
      outs: ["data/models/${key}"]

  score:
    foreach: ${models}
    do:
      cmd: python -m stages.score ${item}
      params: [runtime]
      deps: ["data/models/${item}", data/splits, *pins,
        stages/score.py, *core, *tokenizers, *ngram, *nets, *models, *scoring]
      outs: ["data/scores/${item}"]
      metrics:
        - reports/scores/${item}.json: {cache: false}

  # The studies of a model share this block. Of a study's folder, only measure.py is a dep.
  position:
    foreach: ${studies.position}
    do: &study
      vars: [kind: position]
      cmd: python -m stages.study ${kind} ${key}
      params: ["studies.${kind}.${key}", runtime]
      deps: ["data/models/${key}", data/splits, *pins, stages/study.py, *subject,
        &measure "src/lmlab/studies/${kind}/measure.py",
        *core, *tokenizers, *ngram, *nets, *models, *scoring]
      outs: ["data/studies/${kind}/${key}"]

  calibration:
    foreach: ${studies.calibration}
    do: {<<: *study, vars: [kind: calibration]}

  routing:
    foreach: ${studies.routing}
    do: {<<: *study, vars: [kind: routing]}

  needle:
    foreach: ${studies.needle}
    do: {<<: *study, vars: [kind: needle]}

  rank:
    foreach: ${studies.rank}
    do: {<<: *study, vars: [kind: rank]}

  # These read other data or run other code.
  extension:
    foreach: ${studies.extension}
    do:
      <<: *study
      vars: [kind: extension]
      deps: ["data/models/${key}", data/splits, *pins, stages/study.py, *subject, *measure,
        *core, *tokenizers, *ngram, *nets, *models, *scoring, *training,
        src/lmlab/comparisons/intervals.py, src/lmlab/studies/extension/head.py]

  decoding:
    foreach: ${studies.decoding}
    do:
      <<: *study
      vars: [kind: decoding]
      deps: ["data/models/${key}", "data/training/${key}", data/splits, *pins, stages/study.py,
        *subject, *measure, *core, *tokenizers, *ngram, *nets, *models, *scoring,
        src/lmlab/sampling, src/lmlab/comparisons/words/kinds.py]

  vocabulary:
    foreach: ${studies.vocabulary}
    do:
      <<: *study
      vars: [kind: vocabulary]
      deps: [data/splits, *pins, stages/study.py, *measure, *core, *tokenizers]

  orders:
    foreach: ${studies.orders}
    do:
      <<: *study
      vars: [kind: orders]
      deps: ["data/tokenizers/${key}", *pins, stages/study.py, *measure,
        *core, *tokenizers, *ngram, *scoring]

  collapse:
    foreach: ${studies.collapse}
    do:
      <<: *study
      vars: [kind: collapse]
      deps: [*pins, stages/study.py, *measure, *core, *nets]

  angles:
    foreach: ${studies.angles}
    do:
      <<: *study
      vars: [kind: angles]
      deps: [*pins, stages/study.py, *measure, *core, *nets]

  results:
    cmd: python -m stages.results
    params: [params.yaml: ]
    deps: [data, reports/pins/analysis.txt, stages/results.py,
      *core, *tokenizers, *ngram, *nets, *training, *models, *scoring, *comparisons,
      src/lmlab/experiments, src/lmlab/report/results.py]
    metrics:
      - reports/metrics.json: {cache: false}
    outs:
      - reports/results.json: {cache: false}
      - reports/records/results.json: {cache: false}

  report:
    cmd: python -m stages.report
    deps: [reports/metrics.json, reports/results.json, claims.yaml, reports/pins/analysis.txt,
      stages/report.py, *core, *tokenizers, *ngram, *nets, *training, *models, *scoring,
      src/lmlab/sampling, *comparisons, src/lmlab/studies, src/lmlab/report]
    outs:
      - reports/README.md: {cache: false}
      - reports/records/report.json: {cache: false}
    plots:
      - reports/figures: {cache: false}
